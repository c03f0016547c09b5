#include "server/worker/cdp/script.h"

#include "common/buffer.h"
#include "common/text.h"

#define MODULE(name) ".incbin \"" SOURCE_DIR "/server/worker/cdp/scripts/" name ".js\"\n"
#define PROGRAM(symbol, modules)                                                   \
    __asm__(".pushsection .rodata\n" #symbol ": " modules ".byte 0\n.popsection"); \
    extern const char(symbol)[] __attribute__((visibility("hidden")))

/* A module comes after those that it imports. */
/* clang-format off */
PROGRAM(outline_modules,
        MODULE("geometry") MODULE("text") MODULE("tree") MODULE("search") MODULE("layout")
        MODULE("reach") MODULE("roles") MODULE("names") MODULE("states") MODULE("outline"));
PROGRAM(pdf_modules,
        MODULE("geometry") MODULE("text") MODULE("pdf-syntax") MODULE("pdf-file")
        MODULE("pdf-font") MODULE("pdf-page") MODULE("pdf-viewer"));
PROGRAM(flush_modules, MODULE("flush"));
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

json_t *script_outline(void)
{
    return join(outline_modules);
}

json_t *script_pdf(void)
{
    return join(pdf_modules);
}

json_t *script_flush(void)
{
    return join(flush_modules);
}
