#include "server/daemon/archive/reply.h"

#include "common/text.h"

#include <expat.h>
#include <limits.h>

#define TEXT_MAX 2048

struct parsing {
    XML_Parser parser;
    json_t *reply;
    int depth;
    struct buffer text; /* since the last tag */
};

static void on_start(void *owner, const char *name, const char **attributes)
{
    struct parsing *parsing = owner;
    buffer_clear(&parsing->text);
    if (parsing->depth++ == 0 && !text_equal(name, "ListBucketResult") &&
        !text_equal(name, "Error"))
        XML_StopParser(parsing->parser, false);
}

static void on_text(void *owner, const char *text, int length)
{
    struct parsing *parsing = owner;
    buffer_append_within(&parsing->text, text, (size_t)length, TEXT_MAX);
}

static void on_end(void *owner, const char *name)
{
    struct parsing *parsing = owner;
    json_auto_t *text = json_lossy(parsing->text.data, parsing->text.length);
    int depth = parsing->depth--;
    if (depth == 3 && text_equal(name, "Key"))
        json_array_append(json_object_get(parsing->reply, "keys"), text);
    else if (depth == 2 && text_equal(name, "IsTruncated"))
        json_object_set_new(parsing->reply, "truncated",
                            json_boolean(text_equal(json_string_value(text), "true")));
    else if (depth == 2 && text_equal(name, "NextContinuationToken") && parsing->text.length)
        json_object_set(parsing->reply, "token", text);
    else if (depth == 2 && text_equal(name, "Code"))
        json_object_set(parsing->reply, "code", text);
    else if (depth == 2 && text_equal(name, "Message"))
        json_object_set(parsing->reply, "message", text);
}

/* Refuses a DOCTYPE. No store sends one, and its entities could expand without end. */
static void on_doctype(void *owner, const char *name, const char *system, const char *public,
                       int has_subset)
{
    struct parsing *parsing = owner;
    XML_StopParser(parsing->parser, false);
}

json_t *reply_parse(const void *xml, size_t size)
{
    json_auto_t *reply = json_pack("{s[] sb}", "keys", "truncated", false);
    struct parsing parsing = {XML_ParserCreate(NULL), reply};
    if (!parsing.parser)
        abort();
    XML_SetUserData(parsing.parser, &parsing);
    XML_SetElementHandler(parsing.parser, on_start, on_end);
    XML_SetCharacterDataHandler(parsing.parser, on_text);
    XML_SetStartDoctypeDeclHandler(parsing.parser, on_doctype);
    bool parsed =
        size <= INT_MAX && XML_Parse(parsing.parser, xml, (int)size, true) == XML_STATUS_OK;
    XML_ParserFree(parsing.parser);
    buffer_free(&parsing.text);
    return parsed ? STEAL(reply) : NULL;
}
