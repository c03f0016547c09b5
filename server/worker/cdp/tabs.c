/* Operations on all tabs: finding one, naming them, and keeping one open. */
#include "common/json.h"
#include "common/text.h"
#include "server/worker/cdp/tab.h"

#include <stdio.h>

#define WINDOWS_MAX 256
#define NAME_DIGITS 4

struct cdp_tab *cdp_tab_find(const struct cdp *cdp, const char *target)
{
    struct cdp_tab *tab;
    TAILQ_FOREACH(tab, &cdp->tabs, in_cdp)
        if (target[0] && (text_equal(tab->id, target) || text_equal(tab->page.id, target)))
            break;
    return tab;
}

struct cdp_tab *cdp_tab_of(const struct cdp *cdp, const struct cdp_session *session)
{
    for (; session; session = session->parent) {
        struct cdp_tab *tab = cdp_tab_find(cdp, session->target);
        if (tab)
            return text_equal(tab->page.session, session->id) ? tab : NULL;
    }
    return NULL;
}

struct cdp_tab *cdp_tab_named(const struct cdp *cdp, const char *name)
{
    struct cdp_tab *tab;
    TAILQ_FOREACH(tab, &cdp->tabs, in_cdp)
        if (text_equal(tab->name, name))
            break;
    return tab;
}

/* It comes from the target's id, so it stays the same in a fork and after a pause to disk, and a
 * restarted browser does not give old names to other tabs. */
void cdp_tabs_name(const struct cdp *cdp, struct cdp_tab *tab)
{
    for (int digits = NAME_DIGITS; digits < CDP_ID_SIZE - 1; digits++) {
        snprintf(tab->name, sizeof(tab->name), "t%.*s", digits, tab->id);
        text_make_lower(tab->name);
        if (!cdp_tab_named(cdp, tab->name))
            break;
    }
}

json_t *cdp_tabs_query(void)
{
    return json_pack("{s[{ss}]}", "filter", "type", "tab");
}

size_t cdp_tabs_update(struct cdp *cdp, const json_t *result)
{
    const json_t *infos = json_object_get(result, "targetInfos");
    size_t active = 0;
    for (size_t i = 0; i < MIN(json_array_size(infos), CDP_TABS_MAX); i++) {
        const json_t *info = json_array_get(infos, i);
        struct cdp_tab *tab = cdp_tab_find(cdp, json_get_string(info, "targetId", ""));
        if (tab) {
            cdp_tab_update(tab, info);
            active += tab->active;
        }
    }
    return active;
}

/* A browser window's title is its tab's, then " - Chromium". */
static bool tab_fits(const struct cdp_tab *tab, const char *window_title)
{
    const char *rest = text_after(window_title, tab->title);
    return rest && text_after(rest, " - Chromium");
}

/* Windows with the same title are told apart by age: X numbers them in order. */
static const struct cdp_tab *tab_of_window(const struct cdp *cdp, const json_t *windows,
                                           const json_t *window)
{
    const char *title = json_get_string(window, "title", "");
    size_t newer = 0;
    for (size_t i = 0; i < MIN(json_array_size(windows), WINDOWS_MAX); i++) {
        const json_t *other = json_array_get(windows, i);
        newer += text_equal(json_get_string(other, "title", NULL), title) &&
                 json_get_integer(other, "id", 0) > json_get_integer(window, "id", 0);
    }
    const struct cdp_tab *tab;
    TAILQ_FOREACH_REVERSE(tab, &cdp->tabs, cdp_tab_list, in_cdp)
    if (tab->active && tab_fits(tab, title) && newer-- == 0)
        break;
    return tab;
}

const struct cdp_tab *cdp_tabs_showing(const struct cdp *cdp, const json_t *windows)
{
    const struct cdp_tab *tab;
    for (size_t i = 0; i < MIN(json_array_size(windows), WINDOWS_MAX); i++)
        if ((tab = tab_of_window(cdp, windows, json_array_get(windows, i))))
            return tab;
    TAILQ_FOREACH_REVERSE(tab, &cdp->tabs, cdp_tab_list, in_cdp)
    if (tab->active)
        break;
    return tab;
}

bool cdp_tabs_printing(const struct cdp *cdp)
{
    const struct cdp_tab *tab;
    TAILQ_FOREACH(tab, &cdp->tabs, in_cdp)
        if (!tab->in_window && text_after(tab->url, "chrome://print"))
            return true;
    return false;
}

bool cdp_dialog_opened_since(const struct cdp *cdp, uint64_t time_ns)
{
    const struct cdp_tab *tab;
    TAILQ_FOREACH(tab, &cdp->tabs, in_cdp)
        if (tab->dialog && tab->dialog_opened_ns >= time_ns)
            return true;
    return false;
}

void cdp_tabs_keep_one(struct cdp *cdp, const char *target)
{
    struct cdp_tab *closing = cdp_tab_find(cdp, target);
    if (!closing || !text_equal(closing->context, cdp->default_context))
        return;
    closing->closing = true;

    /* The tabs of other contexts do not count: they go when their client does. */
    const struct cdp_tab *tab;
    TAILQ_FOREACH(tab, &cdp->tabs, in_cdp)
        if (tab->in_window && !tab->closing && text_equal(tab->context, cdp->default_context))
            return;
    cdp_pipe_tell(cdp->pipe, "", "Target.createTarget", json_pack("{ss}", "url", "about:blank"));
}
