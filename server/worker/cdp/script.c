#include "server/worker/cdp/script.h"

#include "common/buffer.h"
#include "common/json.h"
#include "common/text.h"

/* How much of an exception is quoted in the error. */
#define REASON_MAX 100

#define MODULE(name) ".incbin \"" SOURCE_DIR "/server/worker/cdp/scripts/" name ".js\"\n"
#define PROGRAM(symbol, modules)                                                   \
    __asm__(".pushsection .rodata\n" #symbol ": " modules ".byte 0\n.popsection"); \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

/* A module comes after those that it imports. */
/* clang-format off */
#define NAMING \
        MODULE("geometry") MODULE("text") MODULE("members") MODULE("world") MODULE("tree") \
        MODULE("search") MODULE("roles") MODULE("names")
#define LISTING NAMING MODULE("states") MODULE("answer") MODULE("items")
PROGRAM(view_modules, LISTING MODULE("screen") MODULE("layout") MODULE("reach") MODULE("outline"));
PROGRAM(page_modules, LISTING MODULE("walk") MODULE("structure") MODULE("page"));
PROGRAM(markdown_modules, LISTING MODULE("walk") MODULE("markdown"));
PROGRAM(find_modules, LISTING MODULE("walk") MODULE("structure") MODULE("query") MODULE("find"));
PROGRAM(element_modules,
        NAMING MODULE("paint") MODULE("screen") MODULE("aim") MODULE("form") MODULE("element"));
PROGRAM(pdf_modules,
        MODULE("geometry") MODULE("text") MODULE("pdf-syntax") MODULE("pdf-file")
        MODULE("pdf-font") MODULE("pdf-page") MODULE("pdf-viewer"));
PROGRAM(flush_modules, MODULE("members") MODULE("paint") MODULE("flush"));
/* clang-format on */

/* CDP cannot load modules, so they are joined in one scope. For that to work, each import is one
 * line that renames nothing, and no two modules declare the same name. */
static json_t *join(const char *modules)
{
    AUTO_BUFFER struct buffer text = {0};
    buffer_printf(&text, "function () { 'use strict';\n");
    for (const char *line = modules; *line;) {
        const char *end = line + strcspn(line, "\n");
        const char *exported = text_after(line, "export ");
        const char *kept = exported ? exported : line;
        if (!text_after(line, "import "))
            buffer_printf(&text, "%.*s\n", (int)(end - kept), kept);
        line = end + (*end != '\0');
    }
    buffer_printf(&text, "return main.apply(this, arguments); }");
    return json_string(buffer_text(&text));
}

json_t *script_source(enum script script)
{
    static const char *const MODULES[] = {
        [SCRIPT_VIEW] = view_modules,         [SCRIPT_PAGE] = page_modules,
        [SCRIPT_MARKDOWN] = markdown_modules, [SCRIPT_FIND] = find_modules,
        [SCRIPT_ELEMENT] = element_modules,   [SCRIPT_PDF] = pdf_modules,
        [SCRIPT_FLUSH] = flush_modules,
    };
    return join(MODULES[script]);
}

json_t *script_call(enum script script, json_int_t context, json_t *arguments)
{
    return json_pack("{so sI so sb sb}", "functionDeclaration", script_source(script),
                     "executionContextId", context, "arguments", arguments, "awaitPromise", true,
                     "silent", true);
}

struct error *script_failure(struct error *err, const json_t *result)
{
    const char *why = json_get_string(json_object_get(result, "result"), "description", "");
    return error_made(err, ERROR_WRONG_STATE, "the page cannot be examined (%.*s)",
                      (int)MIN(strcspn(why, "\n"), text_fitting(why, REASON_MAX)), why);
}
