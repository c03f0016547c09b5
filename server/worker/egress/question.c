/* Approval questions for a person. A question about a request covers only that request. A question
 * about a site is shared by all the connections that wait for that site.
 *
 * The browser fetches a page's images only after the page is allowed, so an answer about a site
 * also starts a "visit": for VISIT_MS the answer covers the resources that the browser fetches from
 * that site, but not another page or anything that it posts. */
#include "server/worker/egress/connection.h"

#include "common/clock.h"
#include "common/crypto.h"
#include "common/text.h"

#define VISIT_MS 30000
#define HEADER_SHOWN_MAX ((size_t)1024)
#define BODY_SHOWN_MAX ((size_t)64 * 1024)

struct proxy_question {
    TAILQ_ENTRY(proxy_question) link;
    struct proxy *proxy;
    void *ticket;
    char id[APPROVAL_ID_SIZE];
    bool about_site;
    enum egress_source from;
    struct endpoint to;
    unsigned waiting;
    bool answered;
};

static bool is_part_of_a_page(const struct connection *connection)
{
    const struct http_message *request = &connection->exchange.request;
    /* Chromium sends this header with navigations and nothing else. */
    return connection->from == EGRESS_FROM_BROWSER &&
           (text_equal(request->method, "GET") || text_equal(request->method, "HEAD")) &&
           !http_message_get(request, "Upgrade-Insecure-Requests");
}

bool question_recall(const struct connection *connection, enum proxy_answer *answer,
                     const char **note)
{
    const struct endpoint *to = &connection->exchange.attempt.to;
    struct endpoint_text site = endpoint_format(to, 0);
    if (connection->exchange.verdict.per_request)
        return false;
    *answer = PROXY_ALLOW;
    if (endpoint_equal(&connection->approved, to) ||
        json_object_get(connection->proxy->remembered, site.text))
        return true;

    const json_t *visit = json_object_get(connection->proxy->visits, site.text);
    *answer = json_get_integer(visit, "answer", PROXY_DENY);
    *note = json_get_string(visit, "note", NULL);
    return is_part_of_a_page(connection) &&
           clock_monotonic_ms() < json_get_integer(visit, "until_ms", 0);
}

/* Of two such headers, nobody can say which the site will go by. */
static void describe_header(json_t *details, const char *member, const struct http_message *request,
                            const char *name)
{
    const char *value = http_message_get(request, name);
    if (http_message_count(request, name) == 1)
        json_object_set_new(details, member,
                            json_lossy(value, MIN(strlen(value), HEADER_SHOWN_MAX)));
}

static json_t *describe(const struct connection *connection, bool about_site)
{
    const struct exchange *exchange = &connection->exchange;
    json_t *details = json_pack("{ss ss sb}", "kind", about_site ? "site" : "request", "rule",
                                exchange->verdict.rule, "can_remember", about_site);
    if (exchange->attempt.method_override)
        json_object_set_new(details, "method_override", json_lossy_text(exchange->method_override));
    if (!about_site) {
        describe_header(details, "content_type", &exchange->request, "Content-Type");
        describe_header(details, "content_encoding", &exchange->request, "Content-Encoding");
        AUTO_BUFFER struct buffer shown = {0};
        proxy_scrub(connection->proxy, &shown, exchange->body.data, exchange->body.length);
        json_object_update_new(
            details, json_pack("{so sb sI ss}", "body",
                               json_lossy(buffer_text(&shown), MIN(shown.length, BODY_SHOWN_MAX)),
                               "body_truncated", shown.length > BODY_SHOWN_MAX, "body_size",
                               (json_int_t)shown.length, "body_sha256",
                               crypto_sha256(exchange->body.data, exchange->body.length).text));
    }
    return connection_describe(connection, details);
}

bool question_ask(struct connection *connection, struct error *err)
{
    struct proxy *proxy = connection->proxy;
    const struct endpoint *to = &connection->exchange.attempt.to;
    bool about_site = !connection->exchange.verdict.per_request;
    struct proxy_question *question;
    TAILQ_FOREACH(question, &proxy->questions, link)
        if (about_site && question->about_site && question->from == connection->from &&
            endpoint_equal(&question->to, to))
            break;

    if (!question) {
        question = NEW(struct proxy_question);
        *question = (struct proxy_question){
            .proxy = proxy, .about_site = about_site, .from = connection->from, .to = *to};
        json_auto_t *details = describe(connection, about_site);
        question->ticket = proxy->ops->ask(proxy->owner, question, details, err);
        if (!question->ticket) {
            free(question);
            return false;
        }
        TAILQ_INSERT_TAIL(&proxy->questions, question, link);
    }
    question->waiting++;
    connection->question = question;
    return true;
}

void proxy_question_set_id(struct proxy_question *question, const char *id)
{
    text_copy(question->id, sizeof(question->id), id);
}

void proxy_question_body(const struct proxy_question *question, struct buffer *out)
{
    const struct connection *connection;
    TAILQ_FOREACH(connection, &question->proxy->connections, link)
        if (connection->question == question && !question->about_site)
            proxy_scrub(question->proxy, out, connection->exchange.body.data,
                        connection->exchange.body.length);
}

void question_leave(struct connection *connection)
{
    struct proxy_question *question = STEAL(connection->question);
    if (!question || --question->waiting > 0 || question->answered)
        return;
    TAILQ_REMOVE(&connection->proxy->questions, question, link);
    connection->proxy->ops->cancel(connection->proxy->owner, question->ticket);
    free(question);
}

static void open_visit(struct proxy *proxy, const char *site, enum proxy_answer answer,
                       const char *note)
{
    int64_t now = clock_monotonic_ms();
    const char *key;
    json_t *visit;
    void *following;
    json_object_foreach_safe(proxy->visits, following, key, visit)
        if (json_get_integer(visit, "until_ms", 0) <= now)
            json_object_del(proxy->visits, key);
    json_object_set_new(proxy->visits, site,
                        json_pack("{si ss* sI}", "answer", answer, "note", note, "until_ms",
                                  (json_int_t)now + VISIT_MS));
}

void proxy_answer(struct proxy_question *question, enum proxy_answer answer, const char *note)
{
    struct proxy *proxy = question->proxy;
    struct endpoint_text site = endpoint_format(&question->to, 0);
    TAILQ_REMOVE(&proxy->questions, question, link);
    question->answered = true;
    if (question->about_site && answer == PROXY_ALLOW_AND_REMEMBER)
        json_object_set_new(proxy->remembered, site.text, json_true());
    if (question->about_site && question->from == EGRESS_FROM_BROWSER)
        open_visit(proxy, site.text, answer, note);

    struct connection *connection;
    TAILQ_FOREACH_SAFE(connection, &proxy->connections, link) {
        if (connection->question != question)
            continue;
        question_leave(connection);
        text_copy(connection->exchange.approval, APPROVAL_ID_SIZE, question->id);
        admission_answer(connection, answer, note);
        connection_advance(connection);
    }
    free(question);
}
