#include "server/daemon/ports/body.h"

#include <inttypes.h>

bool body_expect(struct body *body, const struct head *head, struct error *err)
{
    if (head_count(head, "Transfer-Encoding") > 1 || head_count(head, "Content-Length") > 1)
        return error_set(err, ERROR_BAD_REQUEST, "the length of the body is given twice");
    return body_begin(body, head_get(head, "Transfer-Encoding"), head_get(head, "Content-Length"),
                      err);
}

void body_announce(const struct body *body, struct head *head)
{
    if (body->chunked)
        head_add(head, "Transfer-Encoding", "chunked");
    else if (body->has_length)
        head_add(head, "Content-Length", "%" PRIu64, body->left);
}
