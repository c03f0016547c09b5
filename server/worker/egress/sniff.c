#include "server/worker/egress/sniff.h"

#include "common/buffer.h"
#include "common/percent.h"

#include <string.h>

#define DOS_HEADER_SIZE 64

static const struct {
    const char *start;
    enum sniff kind;
} SIGNATURES[] = {
    {"\177ELF", SNIFF_PROGRAM},
    {"\xcf\xfa\xed\xfe", SNIFF_PROGRAM}, /* Mach-O */
    {"\xca\xfe\xba\xbe", SNIFF_PROGRAM}, /* universal Mach-O, or a Java class */
    {"!<arch>\ndebian", SNIFF_PROGRAM},
    {"\xed\xab\xee\xdb", SNIFF_PROGRAM}, /* RPM */
    {"#!/", SNIFF_SCRIPT},
    {"#! /", SNIFF_SCRIPT},
};

enum sniff sniff_body(const uint8_t *data, size_t size, bool complete)
{
    enum sniff undecided = complete ? SNIFF_OTHER : SNIFF_UNDECIDED;
    if (size == 0)
        return undecided;
    for (size_t i = 0; i < ARRAY_SIZE(SIGNATURES); i++) {
        size_t length = strlen(SIGNATURES[i].start);
        if (memcmp(data, SIGNATURES[i].start, MIN(size, length)) == 0)
            return size >= length ? SIGNATURES[i].kind : undecided;
    }
    /* Text can start with "MZ" too, but holds no NUL. */
    if (memcmp(data, "MZ", MIN(size, 2)) != 0)
        return SNIFF_OTHER;
    if (memchr(data, '\0', MIN(size, DOS_HEADER_SIZE)))
        return SNIFF_PROGRAM;
    return size >= DOS_HEADER_SIZE ? SNIFF_OTHER : undecided;
}

/* Follows RFC 6266. The quarantine sanitises the name. */
char *sniff_file_name(const char *disposition)
{
    AUTO_BUFFER struct buffer name = {0};
    const char *extended = disposition ? strcasestr(disposition, "filename*=UTF-8''") : NULL;
    const char *plain = disposition ? strcasestr(disposition, "filename=") : NULL;
    const char *value = plain ? strchr(plain, '=') + 1 : "";
    if (extended) {
        value = strchr(extended, '\'') + 2;
        percent_decode(&name, value, strcspn(value, "; "));
    } else if (*value == '"') {
        for (value++; *value && *value != '"'; value++) {
            value += value[0] == '\\' && value[1];
            buffer_put_u8(&name, (uint8_t)*value);
        }
    } else {
        buffer_append(&name, value, strcspn(value, "; "));
    }
    return name.length ? xstrdup(buffer_text(&name)) : NULL;
}
