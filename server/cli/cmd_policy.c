/* deskbox policy: the policy routes as commands, and `check`, which needs no server. */
#include "server/cli/commands.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "policy/check.h"
#include "server/cli/output.h"
#include "server/cli/verbs.h"
#include "server/protocol/methods.h"

/* Only the method table knows which names `confirm` may hold. */
static void check_confirm(json_t *report, struct buffer *text)
{
    struct error err;
    json_auto_t *document = json_parse(buffer_text(text), text->length, &err);
    if (!json_get_boolean(report, "valid", false) ||
        methods_check_confirm(json_object_get(document, "confirm"), &err))
        return;
    int line = 1;
    const char *place = strstr(buffer_text(text), "\"confirm\"");
    for (const char *at = buffer_text(text); place && at < place; at++)
        line += *at == '\n';
    json_object_set(report, "valid", json_false());
    json_array_append_new(json_object_get(report, "problems"),
                          json_pack("{ss si ss so}", "severity", "error", "line", line, "field",
                                    "confirm", "message", json_lossy_text(err.message)));
}

static int check(json_t *options, char **arguments, bool as_json)
{
    AUTO_BUFFER struct buffer text = {0}, printed = {0};
    struct error err;
    json_auto_t *report = NULL;
    if (file_read(AT_FDCWD, arguments[0], LIMIT_CALL_JSON, &text, &err))
        report = policy_check(buffer_text(&text), text.length,
                              json_get_string(options, "method", NULL), arguments[1], &err);
    if (report)
        check_confirm(report, &text);
    if (!report || as_json) {
        output_answer(json_incref(report), &err, as_json, NULL);
    } else {
        policy_check_print(&printed, report, arguments[0]);
        fputs(buffer_text(&printed), stdout);
    }
    return json_get_boolean(report, "valid", false) ? EXIT_SUCCESS : EXIT_FAILURE;
}

static bool read_document(json_t *body, char **arguments, struct error *err)
{
    return verbs_read_body(body, *arguments, err);
}

static const struct field CHECK_OPTIONS[] = {{"method", FIELD_TEXT, "GET by default"}, {0}};

static const struct verb VERBS[] = {
    {"check", "FILE [URL]", "Reports a file's mistakes, and its verdict on a URL; needs no server",
     .options = CHECK_OPTIONS, .run = check,
     .example = "deskbox policy check crm.json https://crm.example/payments/7 --method POST"},
    {"put", "NAME FILE", "Stores a policy", "PUT", "/v1/policies/*", "", .prepare = read_document,
     .example = "deskbox policy put crm crm.json"},
    {"apply", "SESSION FILE", "Changes a running session's policy", "PUT", "/v1/sessions/*/policy",
     "", .prepare = read_document, .example = "deskbox policy apply $ID crm.json"},
    {"list", "", "Lists the policies", "GET", "/v1/policies", "name builtin",
     .example = "deskbox policy list"},
    {"show", "NAME", "Prints a policy", "GET", "/v1/policies/*",
     .example = "deskbox policy show web > mine.json"},
    {"delete", "NAME", "Deletes a policy", "DELETE", "/v1/policies/*", "",
     .example = "deskbox policy delete crm"},
    {0},
};

const struct command POLICY_COMMAND = {"policy", "Checks, stores and lists policies", VERBS,
                                       "/v1/policies"};
