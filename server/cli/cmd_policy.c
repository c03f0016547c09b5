/* deskbox policy: the policy routes as commands, and `check`, which needs no server. */
#include "server/cli/commands.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"
#include "policy/check.h"
#include "server/cli/output.h"
#include "server/cli/verbs.h"
#include "server/protocol/methods.h"

/* `url` may be NULL. A URL or method that is malformed is a mistake in the command. */
static json_t *report_on(struct buffer *text, const char *url, const json_t *options,
                         struct error *err)
{
    json_auto_t *requests = url ? json_pack("[{so sO*}]", "url", json_lossy_text(url), "method",
                                            json_object_get(options, "method"))
                                : NULL;
    json_auto_t *report =
        policy_check(buffer_text(text), text->length, requests, methods_check_confirm);
    const json_t *verdict = json_array_get(json_object_get(report, "verdicts"), 0);
    if (!json_is_null(json_object_get(verdict, "rule")))
        return STEAL(report);
    error_set(err, ERROR_BAD_REQUEST, "%s", json_get_string(verdict, "explanation", ""));
    return NULL;
}

static int check(json_t *options, char **arguments, bool as_json)
{
    AUTO_BUFFER struct buffer text = {0}, printed = {0};
    struct error err;
    json_auto_t *report = NULL;
    if (file_read(AT_FDCWD, arguments[0], LIMIT_CALL_JSON, &text, &err))
        report = report_on(&text, arguments[1], options, &err);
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
