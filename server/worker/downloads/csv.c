#include "server/worker/downloads/csv.h"

#include "common/text.h"

#include <regex.h>

#define CSV "text/csv"
#define PLAIN "text/plain"
#define SEPARATORS ",;\t|"

/* What is known of a text's records, for each of SEPARATORS. */
struct table {
    size_t records;
    struct {
        size_t fields;    /* of the second record, as the first may be a title */
        size_t irregular; /* later records that have another number */
    } by[sizeof(SEPARATORS) - 1];
    regex_t command, shell;
    bool has_command; /* at the start of a record */
    bool has_shell_syntax;
};

/* The start of a line of a script. A cell may well begin with "import" or "echo", so such a word
 * counts only with code after it. */
#define COMMAND_PATTERN                                                                           \
    "^ *(#!|<\\?php|<script|@echo |\\./|/(usr/)?bin/"                                             \
    "|(apt|apt-get|base64|bash|chmod|curl|mkdir|nc|perl|pip|powershell|python3|rm|sh|sudo|wget) " \
    "|(cd|echo|eval|exec|export|import|python|source|use) [^,;\t]*([$=\"'/~>]|;$)"                \
    "|[a-z][a-z0-9_.-]* +(--?[a-z]|~/|/(dev|etc|home|tmp|usr|var)/|\\$[A-Za-z_])"                 \
    "|[A-Z][a-z]+-[A-Z][A-Za-z]+ [^,;\t]*( -[A-Z]|\\.exe|\\.ps1)"                                 \
    "|[A-Za-z_][A-Za-z0-9_.]*\\([\"'$])"
#define SHELL_PATTERN "\\$[({]|`|&&|\\| *(ba)?sh($|[^a-z])|> ?/"
#define LINE_MAX_MATCHED 512

/* `bare` is the line without the contents of its quoted fields. */
static void match_line(struct table *table, const char *line, size_t length, struct buffer *bare)
{
    AUTO_FREE char *start = xstrndup(line, MIN(length, LINE_MAX_MATCHED));
    table->has_command |= regexec(&table->command, start, 0, NULL, 0) == 0;
    table->has_shell_syntax |= regexec(&table->shell, buffer_text(bare), 0, NULL, 0) == 0;
}

/* Returns what follows the record. A quote opens a field only at its start, so an inch mark in a
 * cell hides nothing. */
static const char *read_record(struct table *table, const char *at)
{
    size_t fields[ARRAY_SIZE(table->by)] = {0};
    AUTO_BUFFER struct buffer bare = {0};
    bool quoted = false;
    const char *start = at;
    for (; *at && (quoted || !strchr("\r\n", *at)); at++) {
        const char *separator = strchr(SEPARATORS, *at);
        if (*at == '"')
            quoted = !quoted && (at == start || strchr(SEPARATORS "\"", at[-1]));
        else if (separator && !quoted)
            fields[separator - SEPARATORS]++;
        if (!quoted)
            buffer_put_u8(&bare, (uint8_t)*at);
    }
    match_line(table, start, (size_t)(at - start), &bare);
    at += strspn(at, "\r\n");
    table->records++;
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
        if (table->records <= 2)
            table->by[i].fields = fields[i] + 1;
        else if (*at) /* the last may be a total, or cut short */
            table->by[i].irregular += fields[i] + 1 != table->by[i].fields;
    }
    return at;
}

static bool is_regular(const struct table *table)
{
    for (size_t i = 0; i < ARRAY_SIZE(table->by); i++)
        if (table->records > 2 && table->by[i].fields > 1 && table->by[i].irregular == 0)
            return true;
    return false;
}

/* Only ASCII matters here, so UTF-16 just loses its zeros. False if it is not text. */
static bool read_text(struct buffer *text, const uint8_t *data, size_t size)
{
    bool wide = size >= 2 && (!memcmp(data, "\xff\xfe", 2) || !memcmp(data, "\xfe\xff", 2));
    size_t start = wide ? 2 : size >= 3 && !memcmp(data, "\xef\xbb\xbf", 3) ? 3 : 0;
    for (size_t i = start; i + wide < size; i += 1 + wide) {
        bool big_endian = wide && data[0] == 0xfe;
        uint8_t byte = wide && data[i + !big_endian] ? '?' : data[i + big_endian];
        if (byte < ' ' && (!byte || !strchr("\t\r\n\v\f\x1a", byte)))
            return false;
        buffer_put_u8(text, byte);
    }
    return text->length > 0;
}

const char *csv_refine_type(const char *sniffed, const char *declared, const uint8_t *data,
                            size_t size)
{
    AUTO_BUFFER struct buffer text = {0};
    if ((!text_equal(declared, CSV) && !text_equal(sniffed, CSV)) || !read_text(&text, data, size))
        return sniffed;
    struct table table = {0};
    if (regcomp(&table.command, COMMAND_PATTERN, REG_EXTENDED | REG_NOSUB) ||
        regcomp(&table.shell, SHELL_PATTERN, REG_EXTENDED | REG_NOSUB))
        abort();
    for (const char *at = buffer_text(&text); *at;)
        at = read_record(&table, at);
    regfree(&table.command);
    regfree(&table.shell);

    bool regular = is_regular(&table);
    if (table.has_command || (table.has_shell_syntax && !regular))
        return text_equal(sniffed, CSV) ? PLAIN : sniffed;
    /* A word in a cell can make libmagic report source code or mail. Correct that, but never for a
     * script. */
    bool misjudged = regular && *text.data != '<' && !strstr(sniffed, "script") &&
                     (text_after(sniffed, "text/") || text_after(sniffed, "message/"));
    return text_equal(sniffed, PLAIN) || misjudged ? CSV : sniffed;
}
