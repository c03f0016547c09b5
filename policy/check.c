#include "policy/check.h"

#include "common/json.h"
#include "common/text.h"
#include "policy/document.h"
#include "policy/verdict.h"

#include <ctype.h>
#include <libpsl.h>

/* Jansson keeps no positions, but it says how long each value is, which is enough to walk down to a
 * field in a text that is known to be valid. */
static const char *skip_value(const char *text, json_t **value)
{
    json_error_t end;
    *value = json_loads(text, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &end);
    text += end.position;
    return text + strspn(text, " \t\r\n:,");
}

/* Moves to the member or item that the start of `*field` names, or returns NULL. */
static const char *descend(const char *text, const char **field)
{
    bool in_array = **field == '[';
    *field += strspn(*field, ".[");
    size_t length = strcspn(*field, ".[]");
    AUTO_FREE char *step = xstrndup(*field, length);
    *field += length + ((*field)[length] == ']');
    uint64_t index = 0;
    if (*text != (in_array ? '[' : '{') || (in_array && !text_to_unsigned(step, INT32_MAX, &index)))
        return NULL;

    for (text += 1 + strspn(text + 1, " \t\r\n"); *text != ']' && *text != '}'; index--) {
        json_auto_t *key = NULL, *value = NULL;
        if (!in_array)
            text = skip_value(text, &key);
        if (in_array ? index == 0 : text_equal(json_string_value(key), step))
            return text;
        text = skip_value(text, &value);
        if (!value)
            break;
    }
    return NULL;
}

/* The line of `field`, or of the nearest thing around it if it is missing. */
static int line_of(const char *text, const char *field)
{
    const char *at = text + strspn(text, " \t\r\n");
    for (const char *inner; *field && (inner = descend(at, &field));)
        at = inner;
    int line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return line;
}

static void warn_of_shadow(const struct policy *policy, size_t index, struct section *section)
{
    const struct rule *rule = &policy->rules[index];
    bool names_address = rule->pin.family || rule->kind == RULE_ADDRESSES;
    for (size_t i = 0; i < index && !rule->inspect; i++) {
        const struct rule *earlier = &policy->rules[i];
        bool lends_address = rule->action == EGRESS_ALLOW && names_address &&
                             (earlier->action == EGRESS_ASK ||
                              (rule->kind == RULE_ADDRESSES && earlier->kind != RULE_ADDRESSES));
        if (rule_covers(earlier, rule) && !lends_address) {
            section_complain(section, NULL,
                             "never applies, because egress.rules[%zu] (%s %s) matches first; move "
                             "it above that rule or remove it",
                             i, EGRESS_ACTION_NAMES[earlier->action], earlier->host);
            return;
        }
        /* An allow with no port covers only 80 and 443, so it can shadow a later deny or ask on
         * just those ports. */
        struct rule on_the_web = *rule;
        on_the_web.action = EGRESS_ALLOW;
        if (!earlier->port && earlier->action == EGRESS_ALLOW && rule->action != EGRESS_ALLOW &&
            rule_covers(earlier, &on_the_web)) {
            section_complain(section, NULL,
                             "does not apply on ports 80 and 443, because egress.rules[%zu] (allow "
                             "%s) matches first; move it above that rule",
                             i, earlier->host);
            return;
        }
    }
}

static void find_warnings(const struct policy *policy, json_t *problems)
{
    for (size_t i = 0; i < policy->rule_count; i++) {
        const struct rule *rule = &policy->rules[i];
        AUTO_FREE char *place = xasprintf("egress.rules[%zu]", i);
        struct section section = section_open(NULL, place, NULL, problems);
        warn_of_shadow(policy, i, &section);

        const char *parent = text_after(rule->host, "*.");
        if (rule->action == EGRESS_ALLOW && parent &&
            psl_is_public_suffix2(psl_builtin(), parent, PSL_TYPE_ANY | PSL_TYPE_NO_STAR_RULE))
            section_complain(&section, "host", "anyone can get a name under %s; name the sites",
                             parent);
    }
}

static const char *protocols_allowed(const struct verdict *verdict)
{
    if (verdict->inspect)
        return verdict->any_protocol ? "The host is inspected, so only HTTP and SSH pass."
                                     : "The host is inspected, so only HTTP passes.";
    return verdict->any_protocol
               ? "Any protocol passes."
               : "Only TLS and HTTP pass; others need a rule that names this host and this port.";
}

static json_t *judge(const struct policy *policy, const struct attempt *attempt)
{
    struct verdict verdict = verdict_reach(policy, attempt);
    const struct address *address = verdict.pin.family ? &verdict.pin : &attempt->to.host.address;
    AUTO_BUFFER struct buffer why = {0};
    struct error err;
    if (verdict.action != EGRESS_DENY && address->family &&
        !verdict_admits(policy, &verdict, attempt, address, (struct locality){0}, &err)) {
        verdict.action = EGRESS_DENY;
        buffer_append_text(&why, err.message);
    } else {
        verdict_explain(&why, policy, &verdict, attempt);
        if (verdict.pin.family)
            buffer_printf(&why, " It is dialled at %s.", address_format(address).text);
        if (verdict.action != EGRESS_DENY && attempt->from == EGRESS_FROM_SHELL &&
            !port_is_web(attempt->to.port))
            buffer_printf(&why, " %s", protocols_allowed(&verdict));
    }
    json_t *pin = verdict.pin.family ? json_string(address_format(&verdict.pin).text) : NULL;
    return json_pack("{ss ss ss sb so* so}", "from", EGRESS_SOURCE_NAMES[attempt->from], "action",
                     EGRESS_ACTION_NAMES[verdict.action], "rule", verdict.rule, "inspected",
                     verdict.inspect, "address", pin, "explanation",
                     json_lossy(why.data, why.length));
}

static bool read_method(char *method, struct error *err)
{
    for (char *c = method; *c; c++) {
        if (!isalpha((unsigned char)*c) && *c != '-')
            return error_set(err, ERROR_BAD_REQUEST, "the method must be one word, such as POST");
        *c = (char)toupper((unsigned char)*c);
    }
    return true;
}

static bool read_url(const char *text, struct url *url, struct error *err)
{
    if (strncasecmp(text, "http://", strlen("http://")) != 0 &&
        strncasecmp(text, "https://", strlen("https://")) != 0)
        return error_set(err, ERROR_BAD_REQUEST,
                         "give an http:// or https:// URL, or for another protocol HOST:PORT, "
                         "such as git.example:22");
    return url_parse(text, HOST_FROM_PERSON, url, err);
}

static void add_verdicts(json_t *verdicts, const struct policy *policy, const json_t *request)
{
    const char *typed = json_get_string(request, "url", "");
    AUTO_FREE char *text = xasprintf("%s%s", strstr(typed, "://") ? "" : "https://", typed);
    AUTO_FREE char *method = xstrdup(json_get_string(request, "method", "GET"));
    struct url url = {0};
    AUTO_PATH struct path path = {0};
    struct error err;
    bool sound = read_method(method, &err) && read_url(text, &url, &err) &&
                 path_parse(url.rest, &path, &err);

    for (enum egress_source from = 0; from < EGRESS_FROM_ANY; from++) {
        struct attempt attempt = {.from = from, .to = url.endpoint, .method = method, .path = path};
        json_array_append_new(verdicts, sound ? judge(policy, &attempt)
                                              : json_pack("{ss ss sn sb so}", "from",
                                                          EGRESS_SOURCE_NAMES[from], "action",
                                                          EGRESS_ACTION_NAMES[EGRESS_DENY], "rule",
                                                          "inspected", false, "explanation",
                                                          json_lossy_text(err.message)));
    }
}

static bool confirms_methods(const struct policy *policy, policy_confirm_check *check,
                             json_t *problems)
{
    struct error err;
    if (!check || check(policy->confirm, &err))
        return true;
    size_t length = strcspn(err.message, ":");
    AUTO_FREE char *field = xstrndup(err.message, length);
    struct section section = section_open(NULL, field, NULL, problems);
    section_complain(&section, NULL, "%s",
                     err.message + length + strspn(err.message + length, ": "));
    return false;
}

/* Adds to `problems`, each with its line and severity. */
static struct policy *read_text(const char *text, size_t length,
                                policy_confirm_check *check_confirm, json_t *problems)
{
    json_error_t syntax;
    json_auto_t *document =
        json_loadb(text, length, JSON_DECODE_ANY | JSON_REJECT_DUPLICATES, &syntax);
    if (!document) {
        text_make_printable(syntax.text);
        json_array_append_new(problems,
                              json_pack("{ss ss+ si ss}", "field", "", "message",
                                        "not JSON: ", json_fault(text, length, &syntax), "line",
                                        MAX(syntax.line, 1), "severity", "error"));
        return NULL;
    }
    struct policy *policy = policy_read(document, problems);
    if (policy && !confirms_methods(policy, check_confirm, problems))
        policy_unref(STEAL(policy));
    if (policy)
        find_warnings(policy, problems);

    size_t index;
    json_t *problem;
    json_array_foreach(problems, index, problem) {
        int line = line_of(text, json_get_string(problem, "field", ""));
        json_object_set_new(problem, "line", json_integer(line));
        json_object_set_new(problem, "severity", json_string(policy ? "warning" : "error"));
    }
    return policy;
}

json_t *policy_check(const char *text, size_t length, const json_t *requests,
                     policy_confirm_check *check_confirm)
{
    AUTO_BUFFER struct buffer copy = {0};
    buffer_append(&copy, text, length);
    buffer_consume(&copy, text_bom_size(text, length));

    json_auto_t *problems = json_array(), *verdicts = json_array();
    AUTO_POLICY struct policy *policy =
        read_text(buffer_text(&copy), copy.length, check_confirm, problems);
    for (size_t i = 0; policy && i < json_array_size(requests); i++)
        add_verdicts(verdicts, policy, json_array_get(requests, i));
    return json_pack("{sb sO sO}", "valid", policy != NULL, "problems", problems, "verdicts",
                     verdicts);
}

void policy_check_print(struct buffer *out, const json_t *report, const char *file)
{
    const json_t *problems = json_object_get(report, "problems");
    size_t index;
    json_t *item;
    json_array_foreach(problems, index, item) {
        const char *field = json_get_string(item, "field", "");
        buffer_printf(out, "%s:%d: %s: %s%s%s\n", file, (int)json_get_integer(item, "line", 1),
                      json_get_string(item, "severity", ""), field, field[0] ? ": " : "",
                      json_get_string(item, "message", ""));
    }
    if (json_array_size(problems) == 0)
        buffer_printf(out, "%s: no problems\n", file);

    json_array_foreach(json_object_get(report, "verdicts"), index, item) {
        AUTO_FREE char *why = xstrdup(json_get_string(item, "explanation", ""));
        text_make_printable(why);
        buffer_printf(out, "%-5s %s%s\n", json_get_string(item, "action", ""), why,
                      json_get_boolean(item, "inspected", false) ? " TLS is inspected." : "");
    }
}
