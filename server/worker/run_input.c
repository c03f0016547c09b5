/* The methods that the guest's desktop carries out. The guest knows the names of keys; points are
 * checked here. */
#include "common/text.h"
#include "server/worker/call.h"
#include "server/worker/clients.h"
#include "server/worker/runs.h"
#include "server/worker/screen/mirror.h"

#include <inttypes.h>

static const struct stream_ops PLAIN = {.on_close = call_on_result};

void run_in_guest(struct call *call)
{
    if (text_ends_with(call->method->name, "_down"))
        client_note_holding(call->client);
    call_guest(call, call->method->name, call->params, &PLAIN);
}

static bool check_point(struct call *call, const json_t *x, const json_t *y, struct error *err)
{
    const struct picture *screen = mirror_picture(call->worker->mirror);
    if (!json_is_integer(x) || !json_is_integer(y))
        return error_set(err, ERROR_BAD_REQUEST, "a point needs both x and y, as integers");
    int64_t left = json_integer_value(x), top = json_integer_value(y);
    return (left >= 0 && left < screen->width && top >= 0 && top < screen->height) ||
           error_set(err, ERROR_BAD_REQUEST,
                     "the point (%" PRId64 ", %" PRId64 ") is off the screen, which is %dx%d", left,
                     top, screen->width, screen->height);
}

void run_pointer(struct call *call)
{
    const json_t *x = json_object_get(call->params, "x"), *y = json_object_get(call->params, "y");
    struct error err;
    if (call->element && (x || y))
        call_fail(call, ERROR(ERROR_BAD_REQUEST, "give either a point or a ref"));
    else if (call->element)
        run_at_element(call);
    else if ((x || y || text_equal(call->method->name, "move")) && !check_point(call, x, y, &err))
        call_fail(call, &err);
    else
        run_in_guest(call);
}

void run_drag(struct call *call)
{
    size_t index;
    json_t *point;
    json_array_foreach(json_object_get(call->params, "path"), index, point) {
        const json_t *x = json_array_size(point) == 2 ? json_array_get(point, 0) : NULL;
        struct error err;
        if (!check_point(call, x, json_array_get(point, 1), &err)) {
            error_prefix(&err, "path[%zu]", index);
            call_fail(call, &err);
            return;
        }
    }
    run_in_guest(call);
}
