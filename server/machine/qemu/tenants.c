#include "server/machine/qemu/tenants.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"

#include <string.h>

#define PROCESSORS "/sys/devices/system/cpu"

/* The text of a file, to be freed. It is empty if there is no such file. */
static char *read_setting(const char *root, const char *file)
{
    AUTO_FREE char *path = xasprintf("%s%s", root, file);
    AUTO_BUFFER struct buffer text = {0};
    file_read_text(AT_FDCWD, path, 64 * KIB, &text, &(struct error){0});
    return xstrdup(buffer_text(&text));
}

static json_t *finding(const char *name, bool ok, const char *detail)
{
    return json_pack("{ss sb so}", "name", name, "ok", ok, "detail", json_lossy_text(detail));
}

/* A state such as "Mitigation: Clear CPU buffers; SMT vulnerable" counts as not mitigated. */
static json_t *examine_flaws(const char *root)
{
    AUTO_FREE char *folder = xasprintf("%s" PROCESSORS "/vulnerabilities", root);
    AUTO_FREE struct dirent **entries = NULL;
    AUTO_BUFFER struct buffer open = {0};
    int count = scandir(folder, &entries, file_is_content, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *file = xasprintf("/%s", entries[i]->d_name);
        AUTO_FREE char *state = read_setting(folder, file);
        if (strcasestr(state, "vulnerable") || text_after(state, "Unknown"))
            buffer_printf(&open, "%s%s", open.length ? ", " : "", entries[i]->d_name);
        free(entries[i]);
    }
    if (count <= 0)
        return finding("processor", false, "the kernel does not report its vulnerabilities");
    if (open.length == 0)
        return finding("processor", true, "every vulnerability that the kernel knows is mitigated");
    AUTO_FREE char *detail =
        xasprintf("not wholly mitigated: %s; see " PROCESSORS "/vulnerabilities, and update the "
                  "microcode and the kernel",
                  buffer_text(&open));
    return finding("processor", false, detail);
}

static json_t *examine_smt(const char *root)
{
    AUTO_FREE char *active = read_setting(root, PROCESSORS "/smt/active");
    return text_equal(active, "1")
               ? finding("smt", false,
                         "guests can share a core, and time each other's work; between hostile "
                         "tenants, boot with nosmt")
               : finding("smt", true, "no two guests run on one core at once");
}

static json_t *examine_ksm(const char *root)
{
    AUTO_FREE char *run = read_setting(root, "/sys/kernel/mm/ksm/run");
    return text_equal(run, "1")
               ? finding("ksm", false,
                         "the kernel merges equal pages, which shows by timing what others hold. "
                         "VMs opt out, but a container's programs can opt in; write 2 to "
                         "/sys/kernel/mm/ksm/run")
               : finding("ksm", true, "equal pages are not merged");
}

/* The first line of /proc/swaps is a heading. zram is skipped, since it never reaches a disk. */
static json_t *examine_swap(const char *root)
{
    AUTO_FREE char *table = read_setting(root, "/proc/swaps");
    char *rest = table;
    strsep(&rest, "\n");
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (!*line || text_after(line, "/dev/zram"))
            continue;
        AUTO_FREE char *detail =
            xasprintf("guests' memory and secrets can reach %.*s, unsealed; unless that is "
                      "encrypted, turn it off",
                      (int)strcspn(line, " \t"), line);
        return finding("swap", false, detail);
    }
    return finding("swap", true, "no memory is written to a disk");
}

json_t *tenants_examine(const char *root)
{
    return json_pack("[oooo]", examine_flaws(root), examine_smt(root), examine_ksm(root),
                     examine_swap(root));
}
