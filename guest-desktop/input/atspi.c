/* The accessibility helper: a process that walks the focused window's AT-SPI tree, prints the
 * widgets that are on the screen and ends. */
#include "guest-desktop/input/input.h"

#include "common/clock.h"
#include "common/json.h"
#include "guest-desktop/input/accessibility.h"

#include <atspi/atspi.h>
#include <unistd.h>

#define ITEMS_MAX 1000
#define CHILDREN_MAX 500 /* a spreadsheet claims a thousand million */
#define DEPTH_MAX 64
#define NAME_CHARACTERS_MAX 200
#define VALUE_CHARACTERS_MAX 4000
#define TEXT_BYTES_MAX ((size_t)256 * 1024) /* names and values together */
#define WALK_MS 10000
#define CALL_TIMEOUT_MS 3000

G_DEFINE_AUTOPTR_CLEANUP_FUNC(AtspiAccessible, g_object_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AtspiStateSet, g_object_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AtspiComponent, g_object_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AtspiText, g_object_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AtspiValue, g_object_unref)

struct walk {
    json_t *items;
    size_t text_bytes;
    int64_t deadline;
    bool truncated;
};

static bool has_state(AtspiAccessible *node, AtspiStateType state)
{
    g_autoptr(AtspiStateSet) states = atspi_accessible_get_state_set(node);
    return states && atspi_state_set_contains(states, state);
}

static json_t *clipped(struct walk *walk, const char *text, long characters)
{
    g_autofree char *valid = g_strstrip(g_utf8_make_valid(text ? text : "", -1));
    const char *end = g_utf8_offset_to_pointer(valid, MIN(g_utf8_strlen(valid, -1), characters));
    walk->truncated |= *end != '\0';
    walk->text_bytes += (size_t)(end - valid);
    return json_lossy(valid, (size_t)(end - valid));
}

/* The text of a field, a document or a terminal, or the position of a slider. */
static char *value_of(AtspiAccessible *node)
{
    if (atspi_accessible_get_role(node, NULL) == ATSPI_ROLE_PASSWORD_TEXT)
        return NULL;
    g_autoptr(AtspiText) text = atspi_accessible_get_text_iface(node);
    if (text) {
        int length = atspi_text_get_character_count(text, NULL);
        return atspi_text_get_text(text, 0, MIN(length, VALUE_CHARACTERS_MAX + 1), NULL);
    }
    g_autoptr(AtspiValue) value = atspi_accessible_get_value_iface(node);
    return value ? g_strdup_printf("%g", atspi_value_get_current_value(value, NULL)) : NULL;
}

static json_t *rect_of(AtspiAccessible *node)
{
    g_autoptr(AtspiComponent) component = atspi_accessible_get_component_iface(node);
    g_autofree AtspiRect *rect =
        component ? atspi_component_get_extents(component, ATSPI_COORD_TYPE_SCREEN, NULL) : NULL;
    /* GTK puts what is scrolled out of view at the most negative coordinates. */
    if (!rect || rect->width <= 0 || rect->height <= 0 || rect->x <= -rect->width ||
        rect->y <= -rect->height)
        return NULL;
    return json_pack("[iiii]", rect->x, rect->y, rect->width, rect->height);
}

/* Something to act on, and so worth listing even without a name. */
static bool is_control(AtspiAccessible *node)
{
    switch (atspi_accessible_get_role(node, NULL)) {
    case ATSPI_ROLE_PANEL:
    case ATSPI_ROLE_SCROLL_PANE:
    case ATSPI_ROLE_SPLIT_PANE:
    case ATSPI_ROLE_TABLE_CELL:
        return false;
    default:
        return has_state(node, ATSPI_STATE_FOCUSABLE);
    }
}

/* Boxes that only arrange other widgets are left out. */
static void describe(struct walk *walk, AtspiAccessible *node)
{
    g_autofree char *name = atspi_accessible_get_name(node, NULL);
    g_autofree char *value = value_of(node);
    bool control = is_control(node);
    if (control && !(name && *name)) {
        g_free(name);
        name = atspi_accessible_get_description(node, NULL);
    }
    if (!control && !(name && *name) && !(value && *value))
        return;
    json_t *rect = rect_of(node);
    if (!rect)
        return;

    g_autofree char *role = atspi_accessible_get_role_name(node, NULL);
    json_t *item = json_pack("{s:o, s:o}", "role", clipped(walk, role, NAME_CHARACTERS_MAX), "name",
                             clipped(walk, name, NAME_CHARACTERS_MAX));
    if (value && g_strcmp0(value, name) != 0)
        json_object_set_new(item, "value", clipped(walk, value, VALUE_CHARACTERS_MAX));
    json_object_set_new(item, "rect", rect);
    if (has_state(node, ATSPI_STATE_FOCUSED))
        json_object_set_new(item, "focused", json_true());
    if (has_state(node, ATSPI_STATE_CHECKED))
        json_object_set_new(item, "checked", json_true());
    if (!has_state(node, ATSPI_STATE_SENSITIVE))
        json_object_set_new(item, "disabled", json_true());
    json_array_append_new(walk->items, item);
}

/* NOLINTNEXTLINE(misc-no-recursion): DEPTH_MAX bounds it. */
static void visit(struct walk *walk, AtspiAccessible *node, int depth)
{
    if (!has_state(node, ATSPI_STATE_SHOWING))
        return;
    describe(walk, node);

    int children = atspi_accessible_get_child_count(node, NULL);
    for (int i = 0; i < children; i++) {
        if (i == CHILDREN_MAX || depth == DEPTH_MAX || json_array_size(walk->items) >= ITEMS_MAX ||
            walk->text_bytes > TEXT_BYTES_MAX || clock_monotonic_ms() > walk->deadline) {
            walk->truncated = true;
            return;
        }
        g_autoptr(AtspiAccessible) child = atspi_accessible_get_child_at_index(node, i, NULL);
        if (child)
            visit(walk, child, depth + 1);
    }
}

static void visit_active_windows(struct walk *walk, AtspiAccessible *program)
{
    int windows = MIN(atspi_accessible_get_child_count(program, NULL), CHILDREN_MAX);
    for (int i = 0; i < windows; i++) {
        g_autoptr(AtspiAccessible) window = atspi_accessible_get_child_at_index(program, i, NULL);
        if (window && has_state(window, ATSPI_STATE_ACTIVE))
            visit(walk, window, 0);
    }
}

int input_accessibility_main(void)
{
    alarm(ACCESSIBILITY_TIMEOUT_S);
    if (atspi_init() != 0)
        return EXIT_FAILURE;
    atspi_set_timeout(CALL_TIMEOUT_MS, CALL_TIMEOUT_MS);

    struct walk walk = {.items = json_array(), .deadline = clock_monotonic_ms() + WALK_MS};
    g_autoptr(AtspiAccessible) desktop = atspi_get_desktop(0);
    /* The newest program is the likeliest to have the focus. */
    int programs = MIN(atspi_accessible_get_child_count(desktop, NULL), CHILDREN_MAX);
    for (int i = programs - 1; i >= 0 && json_array_size(walk.items) == 0; i--) {
        g_autoptr(AtspiAccessible) program = atspi_accessible_get_child_at_index(desktop, i, NULL);
        if (program)
            visit_active_windows(&walk, program);
    }

    json_auto_t *result = json_pack("{s:o, s:b}", "items", walk.items, "truncated", walk.truncated);
    return json_dumpf(result, stdout, JSON_COMPACT) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
