/* deskbox secret: stores values that no command or route gives back. */
#include "server/cli/commands.h"

#include "common/file.h"

#include <unistd.h>

#define COLUMNS "name kind host header path field placeholder"

/* The value comes from stdin, because anyone on the host can read a command line. */
static bool read_value(json_t *body, char **arguments, struct error *err)
{
    const char *name = json_get_boolean(body, "totp", false) ? "totp" : "value";
    json_object_del(body, "totp");
    AUTO_BUFFER struct buffer value = {0};
    if (isatty(STDIN_FILENO))
        buffer_append_text(&value, getpass("Value: ") ?: "");
    else if (!file_read_secret("/dev/stdin", &value, err))
        return false;
    return json_object_set_new(body, name, json_stringn(buffer_text(&value), value.length)) == 0 ||
           error_set(err, ERROR_BAD_REQUEST, "the value is not UTF-8 text");
}

static const struct field PUT_OPTIONS[] = {
    {"host", FIELD_TEXT, "The only host that may receive it", true},
    {"port", FIELD_INTEGER, "443 by default"},
    {"header", FIELD_TEXT, "The header that it goes in"},
    {"path", FIELD_TEXT, "Or the path of a form or JSON request"},
    {"field", FIELD_TEXT, "and the field there"},
    {"totp", FIELD_BOOLEAN, "The value is the base32 seed of one-time codes"},
    {"typeable", FIELD_BOOLEAN, "The agent may also have it typed into that host's pages"},
    {"proxy", FIELD_BOOLEAN, "It is the password of the upstream proxy at that host and port"},
    {0},
};

static const struct verb VERBS[] = {
    {"put", "NAME", "Stores a secret, whose value it reads from stdin", "PUT", "/v1/secrets/*",
     COLUMNS, PUT_OPTIONS, read_value,
     .example = "deskbox secret put crm-key --host crm.example --header Authorization < key.txt"},
    {"list", "", "Lists secrets, without their values", "GET", "/v1/secrets", COLUMNS,
     .example = "deskbox secret list"},
    {"delete", "NAME", "Deletes a secret", "DELETE", "/v1/secrets/*", "",
     .example = "deskbox secret delete crm-key"},
    {0},
};

const struct command SECRET_COMMAND = {"secret", "Stores, lists and deletes secrets", VERBS,
                                       "/v1/secrets"};
