#include "policy/secret.h"

#include "common/json.h"
#include "common/percent.h"
#include "common/reader.h"
#include "common/text.h"
#include "policy/path.h"
#include "policy/section.h"

#include <ctype.h>
#include <endian.h>
#include <openssl/hmac.h>

#define VALUE_MAX 8192
#define TOTP_KEY_MIN 10
#define TOTP_STEP_MS 30000
#define SHORT_VALUE_MAX 7
#define NUMBER_MAX 10
#define WORD_MAX 15
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"

static char *placeholder_for(const char *kind, const char *name)
{
    char *placeholder = xasprintf(SECRET_PLACEHOLDER_PREFIX "%s_%s", kind, name);
    for (char *c = placeholder; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    return placeholder;
}

/* Sites show a TOTP key in groups and in either case, so separators and case are ignored. */
static bool decode_base32(struct buffer *out, const char *text)
{
    static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    unsigned bits = 0, count = 0;
    for (; *text; text++) {
        if (strchr(" -=\r\n", *text))
            continue;
        const char *digit = strchr(ALPHABET, toupper((unsigned char)*text));
        if (!digit)
            return false;
        bits = (bits << 5 | (unsigned)(digit - ALPHABET)) & 0xffff;
        count += 5;
        if (count >= 8) {
            count -= 8;
            buffer_put_u8(out, (uint8_t)(bits >> count));
        }
    }
    return true;
}

static void read_value(struct secret *secret, struct section *section)
{
    if (section_has(section, "value") == section_has(section, "totp"))
        section_complain(section, "value", "give either \"value\" or \"totp\"");
    bool is_totp = section_has(section, "totp");
    const char *key = is_totp ? "totp" : "value";
    const char *text = section_string(section, key);
    if (!text)
        return;
    secret->value = xstrdup(text);
    if (strlen(text) > VALUE_MAX)
        section_complain(section, key, "is longer than %d bytes", VALUE_MAX);
    else if (is_totp &&
             (!decode_base32(&secret->totp_key, text) || secret->totp_key.length < TOTP_KEY_MIN))
        section_complain(section, key,
                         "must be the site's base32 key, 16 or more of A-Z and 2-7; in an "
                         "otpauth:// link it follows \"secret=\"");
}

static void read_header(struct secret *secret, struct section *section, const char *header)
{
    static const char *const FRAMING[] = {"Host",    "Content-Length", "Transfer-Encoding",
                                          "Upgrade", "Connection",     "Proxy-Authorization"};
    secret->header = xstrdup(header);
    for (const char *c = header; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("-_", *c))
            return section_complain(section, "header",
                                    "must be a name alone, like \"Authorization\"");
    for (size_t i = 0; i < ARRAY_SIZE(FRAMING); i++)
        if (strcasecmp(header, FRAMING[i]) == 0)
            return section_complain(section, "header", "the proxy writes %s itself", FRAMING[i]);
    for (const char *c = secret->value; c && *c && !secret->totp_key.length; c++)
        if (iscntrl((unsigned char)*c))
            return section_complain(
                section, "value", "holds a line break or control character, which a header cannot");
}

static void read_destination(struct secret *secret, struct section *section)
{
    const char *host = section_string(section, "host");
    if (!section_has(section, "host") || (host && host[0] == '*'))
        section_complain(section, "host", "must name the one host that may receive the secret");
    else if (host)
        section_host(section, "host", host, &secret->endpoint.host);
    secret->endpoint.port = (uint16_t)section_integer(section, "port", UINT16_MAX, PORT_HTTPS);
    secret->typeable = section_boolean(section, "typeable", false);
    secret->path = section_path(section, "path");

    const char *header = section_string(section, "header"),
               *field = section_string(section, "field");
    if (field)
        secret->field = xstrdup(field);
    if (section_boolean(section, "proxy", false)) {
        if (header || field || secret->path || secret->typeable || secret->totp_key.length)
            section_complain(section, "proxy",
                             "a proxy's password takes only \"value\", \"host\" and \"port\"");
        else if (!section_has(section, "port"))
            section_complain(section, "port", "is needed for a proxy's password");
    } else if (header && (field || secret->path))
        section_complain(section, "header", "give either \"header\", or \"path\" and \"field\"");
    else if (header)
        read_header(secret, section, header);
    else if (!field != !secret->path)
        section_complain(section, field ? "path" : "field", "\"path\" and \"field\" go together");
    else if (!field && !secret->typeable)
        section_complain(section, "header",
                         "say where the secret goes: \"header\", \"path\" and \"field\", "
                         "\"typeable\": true, or \"proxy\": true");
}

static bool holds_any(const char *text, const char *const *parts)
{
    while (*parts && !strcasestr(text, *parts))
        parts++;
    return *parts;
}

/* Whether the field holds a user name. In doubt the answer is no, because a password that is
 * mistaken for a name would be masked in fewer places. */
static bool is_login_field(const char *field)
{
    static const char *const NAMES[] = {"user", "login", "name", "mail", "account", "ident", NULL};
    static const char *const PASSWORDS[] = {"pass", "pw",   "secret", "token", "key",
                                            "pin",  "code", "otp",    "cred",  NULL};
    return text_equal(field, "u") || text_equal(field, "log") ||
           (holds_any(field, NAMES) && !holds_any(field, PASSWORDS));
}

static bool is_one_word(const char *text)
{
    size_t letters = 0, capitals = 0;
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (isascii(*c) && !isalpha(*c))
            return false;
        letters += (*c & 0xc0) != 0x80;
        capitals += isupper(*c) != 0;
    }
    return letters <= WORD_MAX &&
           (capitals == letters || capitals == (isupper((unsigned char)*text) != 0));
}

static bool is_mail_address(const char *text)
{
    const char *at = text + strspn(text, LOWER_CASE DIGITS "._+-");
    return *at == '@' && strchr(at, '.') && !at[1 + strspn(at + 1, LOWER_CASE DIGITS ".-")];
}

static bool occurs_by_chance(const char *value)
{
    size_t length = strlen(value);
    return length <= SHORT_VALUE_MAX || (length <= NUMBER_MAX && strspn(value, DIGITS) == length) ||
           is_one_word(value) || is_mail_address(value);
}

bool secret_parse(struct secret *secret, const char *name, const json_t *document,
                  struct error *err)
{
    static const char *const KNOWN[] = {"value", "totp",  "host",     "port",  "header",
                                        "path",  "field", "typeable", "proxy", NULL};
    *secret =
        (struct secret){.name = xstrdup(name), .placeholder = placeholder_for("SECRET", name)};
    if (!section_check_name(name, err))
        return false;
    json_auto_t *problems = json_array();
    struct section section = section_open(document, "", KNOWN, problems);
    read_value(secret, &section);
    read_destination(secret, &section);
    if (!section_passed(problems, err) || !secret->value)
        return false;

    /* Typing a placeholder that the proxy can fill in must not put the value in the guest. */
    if (secret->typeable)
        secret->typed_placeholder =
            placeholder_for(secret->header || secret->field ? "TYPED" : "SECRET", name);
    secret->is_login_name = secret->field && is_login_field(secret->field);
    secret->is_word =
        secret->is_login_name || secret->totp_key.length || occurs_by_chance(secret->value);
    return true;
}

void secret_free(struct secret *secret)
{
    free(secret->name);
    free(secret->placeholder);
    free(secret->typed_placeholder);
    free(secret->value);
    buffer_free(&secret->totp_key);
    free(secret->header);
    free(secret->path);
    free(secret->field);
}

char *secret_value(const struct secret *secret, int64_t wall_ms)
{
    if (secret->totp_key.length == 0)
        return xstrdup(secret->value);
    uint64_t step = htobe64((uint64_t)wall_ms / TOTP_STEP_MS);
    uint8_t digest[20] = {0};
    HMAC(EVP_sha1(), secret->totp_key.data, (int)secret->totp_key.length, (uint8_t *)&step,
         sizeof(step), digest, NULL);
    struct reader chosen = reader_of(digest + (digest[sizeof(digest) - 1] & 0xf), 4);
    return xasprintf("%06u", (reader_u32(&chosen) & INT32_MAX) % 1000000);
}

bool secret_is_for_proxy(const json_t *document)
{
    return json_get_boolean(document, "proxy", false);
}

char *secret_explain(const struct secret *secret)
{
    struct endpoint_text site = endpoint_format(&secret->endpoint, PORT_HTTPS);
    if (secret->header)
        return xasprintf("its value goes only into the header %s of requests to https://%s",
                         secret->header, site.text);
    if (!secret->field)
        return xasprintf("its value is typed only into a page of https://%s", site.text);
    AUTO_BUFFER struct buffer path = {0};
    percent_encode(&path, secret->path, PATH_PUNCTUATION);
    return xasprintf("its value goes only into the field %s of a form or JSON sent to https://%s%s",
                     secret->field, site.text, buffer_text(&path));
}

bool secret_check(const char *name, const json_t *document, struct error *err)
{
    CLEANUP(secret_free) struct secret secret = {0};
    return secret_parse(&secret, name, document, err);
}

json_t *secret_describe(const char *name, const json_t *document)
{
    CLEANUP(secret_free) struct secret secret = {0};
    secret_parse(&secret, name, document, &(struct error){0});
    bool for_proxy = secret_is_for_proxy(document);
    return json_pack("{ss ss ss ss si ss* ss* ss* sb ss* so*}", "name", name, "kind",
                     secret.totp_key.length ? "totp" : "value", "placeholder",
                     for_proxy ? "" : secret.placeholder, "host", secret.endpoint.host.name, "port",
                     secret.endpoint.port, "header", secret.header, "path",
                     json_get_string(document, "path", NULL), "field", secret.field, "typeable",
                     secret.typeable, "typed_placeholder", secret.typed_placeholder, "proxy",
                     for_proxy ? json_true() : NULL);
}
