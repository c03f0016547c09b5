#include "guest-desktop/agent/path.h"

#include "common/json.h"
#include "common/text.h"
#include "guest-desktop/agent/image.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    SAFE_NAME_MAX = 200,
    EXTENSION_MAX = 16,
};

/* Undoes json_escaped_text(), unless a file has that very name. Takes over `path`. */
static char *unescaped(char *path)
{
    AUTO_FREE char *given = path;
    AUTO_BUFFER struct buffer bytes = {0};
    for (const char *at = given; *at; at++) {
        AUTO_FREE char *digits = text_after(at, "\\x") ? xstrndup(at + 2, 2) : NULL;
        uint8_t byte;
        if (digits && text_to_bytes(digits, &byte, 1) && byte >= 0x80)
            at += strlen("xHH");
        else
            byte = (uint8_t)*at;
        buffer_put_u8(&bytes, byte);
    }
    json_auto_t *listed = json_escaped_text(buffer_text(&bytes));
    bool is_escaped = bytes.length < strlen(given) &&
                      strcasecmp(json_string_value(listed), given) == 0 &&
                      faccessat(AT_FDCWD, given, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    return is_escaped ? xstrdup(buffer_text(&bytes)) : STEAL(given);
}

char *path_from_head(const json_t *head, struct error *err)
{
    const char *path = json_get_string(head, "path", "");
    if (!*path) {
        error_set(err, ERROR_BAD_REQUEST, "path is required");
        return NULL;
    }
    return unescaped(image_resolve(&account_user, path));
}

static enum error_code code_of(int number)
{
    switch (number) {
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERROR_FORBIDDEN;
    case EEXIST:
    case ENOTEMPTY:
    case EBUSY:
    case EISDIR:
    case ENOTDIR:
        return ERROR_CONFLICT;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return ERROR_TOO_LARGE;
    case ENAMETOOLONG:
    case ELOOP:
    case EINVAL:
    case ENXIO:
        return ERROR_BAD_REQUEST;
    default:
        return ERROR_GUEST_FAILED;
    }
}

bool path_error(struct error *err, const char *verb, const char *path)
{
    return error_set(err, code_of(errno), "cannot %s %.300s: %s", verb, path, strerror(errno));
}

/* Controls, and the marks that hide or reorder text, as in making "exe.pdf" of "fdp.exe". */
static bool is_deceptive(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c <= 0x9f) || c == 0x61c || c == 0x200b || c == 0x200e ||
           c == 0x200f || (c >= 0x2028 && c <= 0x202e) || (c >= 0x2060 && c <= 0x2069) ||
           c == 0xfeff;
}

/* Where the extension starts, counting ".tar.gz" as one; the end if there is none. */
static const char *extension_of(const char *name)
{
    const char *end = name + strlen(name), *dot = strrchr(name, '.');
    if (!dot || end - dot > EXTENSION_MAX)
        return end;
    return dot - name > 4 && strncasecmp(dot - 4, ".tar", 4) == 0 ? dot - 4 : dot;
}

char *path_safe_name(const char *name)
{
    AUTO_BUFFER struct buffer kept = {0};
    for (const char *end = name + strlen(name); name < end;) {
        uint32_t character = 0;
        size_t length = text_decode_utf8(name, (size_t)(end - name), &character);
        if (length == 1 && strchr("/\\", *name))
            buffer_clear(&kept);
        else if (length > 0 && !is_deceptive(character) &&
                 (kept.length > 0 || !strchr(".- ", *name)))
            buffer_append(&kept, name, length);
        name += MAX(length, 1);
    }
    while (kept.length > 0 && strchr(". ", kept.data[kept.length - 1]))
        kept.length--;
    if (kept.length == 0)
        return xstrdup("download");

    const char *text = buffer_text(&kept), *extension = extension_of(text);
    size_t stem = MIN((size_t)(extension - text), SAFE_NAME_MAX - strlen(extension));
    while ((text[stem] & 0xc0) == 0x80)
        stem--;
    return xasprintf("%.*s%s", (int)stem, text, extension);
}

char *path_numbered_name(const char *name, unsigned number)
{
    const char *extension = extension_of(name);
    return number ? xasprintf("%.*s (%u)%s", (int)(extension - name), name, number, extension)
                  : xstrdup(name);
}
