/* A GTK module for Chromium, which makes Enter and a double click choose a file in its file dialog.
 *
 * Chromium gives the Open button a response that GTK does not know, and makes Cancel the default,
 * so that a page which has someone hold Enter gets no file. This module puts an ordinary Open
 * button in its place, and ignores Enter until something else has been pressed in the dialog. */
#include "guest-desktop/chromium/gtk.h"
#include "guest-desktop/chromium/private.h"

#include <X11/keysym.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define CHROMIUM_RESPONSE_ACCEPT 0

/* The dialog owns this. */
struct file_dialog {
    GObject *clicks;
    bool touched;  /* by a click, or by a key that chooses nothing */
    bool replaced; /* Chromium waits for its own response */
};

static void (*construct_dialog)(GObject *dialog);

static bool is_saving(GObject *dialog)
{
    return gtk_file_chooser_get_action(dialog) == GTK_FILE_CHOOSER_ACTION_SAVE;
}

static gboolean on_key(GObject *dialog, const void *event, struct file_dialog *state)
{
    guint key = 0;
    gdk_event_get_keyval(event, &key);
    if (key == XK_Return || key == XK_KP_Enter || key == XK_ISO_Enter || key == XK_space ||
        key == XK_KP_Space)
        return !state->touched && !is_saving(dialog);
    state->touched |= key < XK_Shift_L || key > XK_Hyper_R;
    return FALSE;
}

static void on_click(GObject *gesture, int count, double x, double y, struct file_dialog *state)
{
    state->touched = true;
}

/* A list of completions that opens late takes the keyboard, and keeps the Enter for itself. */
static void on_focus(GObject *dialog, GObject *widget, void *unused)
{
    GObject *completion = G_TYPE_CHECK_INSTANCE_TYPE(widget, gtk_entry_get_type())
                              ? gtk_entry_get_completion(widget)
                              : NULL;
    if (completion)
        g_object_set(completion, "popup-completion", FALSE, NULL);
}

/* GTK enables the button only once typing has paused, and would drop an Enter that comes sooner. */
static void on_sensitivity_changed(GObject *button, GParamSpec *property, void *unused)
{
    gtk_widget_set_sensitive(button, TRUE);
}

static void on_show(GObject *dialog, struct file_dialog *state)
{
    GObject *button = gtk_dialog_get_widget_for_response(dialog, CHROMIUM_RESPONSE_ACCEPT);
    if (button) {
        GObject *open =
            gtk_dialog_add_button(dialog, gtk_button_get_label(button), GTK_RESPONSE_ACCEPT);
        g_signal_connect(open, "notify::sensitive", G_CALLBACK(on_sensitivity_changed), NULL);
        gtk_widget_destroy(button);
        state->replaced = true;
    }
    gtk_dialog_set_default_response(dialog, GTK_RESPONSE_ACCEPT);
}

/* GTK lists the current folder among the places, and that is the browser's home. */
static void on_mapped(GObject *dialog, void *unused)
{
    g_autofree char *folder = g_get_current_dir();
    gtk_file_chooser_remove_shortcut_folder(dialog, folder, NULL);
}

static void on_folder_changed(GObject *dialog, void *unused)
{
    g_autofree char *folder = gtk_file_chooser_get_current_folder(dialog);
    g_autofree char *real = folder ? realpath(folder, NULL) : NULL;
    if (real && private_contains(real) && !is_saving(dialog))
        gtk_file_chooser_set_current_folder(dialog, g_get_home_dir());
}

/* Why a page cannot have the file, or NULL. Chromium would tell nobody. */
static const char *find_obstacle(const char *path)
{
    g_autofree char *real = realpath(path, NULL);
    if (real && (private_contains(real) || private_lies_in(real)))
        return "The browser's own files cannot be uploaded.";
    if (real && access(real, R_OK) == 0)
        return NULL;
    return errno == EACCES ? "The browser is another user, and may not read it. Copy it to Uploads "
                             "and run chmod a+r on the copy."
                           : "There is no such file.";
}

/* A window for the message would hand the keyboard to the page when it closed. */
static void show_obstacle(GObject *dialog, const char *path, const char *obstacle)
{
    g_autofree char *name = g_filename_display_basename(path);
    g_autofree char *markup =
        g_markup_printf_escaped("<span color='#c01c28'><b>%s</b>: %s</span>", name, obstacle);
    gtk_file_chooser_set_extra_widget(dialog, g_object_new(gtk_label_get_type(), "label", markup,
                                                           "use-markup", TRUE, "wrap", TRUE, NULL));
}

static bool check_choice(GObject *dialog)
{
    GSList *paths = gtk_file_chooser_get_filenames(dialog);
    const char *obstacle = NULL;
    const GSList *each = paths;
    while (each && !(obstacle = find_obstacle(each->data)))
        each = each->next;
    if (each)
        show_obstacle(dialog, each->data, obstacle);
    g_slist_free_full(paths, g_free);
    return !obstacle;
}

/* This runs after GTK's handler, which keeps the response to itself if it enters a folder, and
 * before Chromium's. */
static void on_response(GObject *dialog, int response, struct file_dialog *state)
{
    if (response != GTK_RESPONSE_ACCEPT)
        return;
    bool allowed = is_saving(dialog) || check_choice(dialog);
    if (!allowed || state->replaced)
        g_signal_stop_emission_by_name(dialog, "response");
    if (allowed && state->replaced)
        gtk_dialog_response(dialog, CHROMIUM_RESPONSE_ACCEPT);
}

static void file_dialog_free(void *data)
{
    struct file_dialog *state = data;
    g_object_unref(state->clicks);
    g_free(state);
}

static void on_constructed(GObject *dialog)
{
    construct_dialog(dialog);
    struct file_dialog *state = g_new0(struct file_dialog, 1);
    state->clicks = gtk_gesture_multi_press_new(dialog);
    gtk_event_controller_set_propagation_phase(state->clicks, GTK_PHASE_CAPTURE);
    g_object_set_data_full(dialog, "deskbox", state, file_dialog_free);

    g_signal_connect(state->clicks, "pressed", G_CALLBACK(on_click), state);
    g_signal_connect(dialog, "key-press-event", G_CALLBACK(on_key), state);
    g_signal_connect(dialog, "set-focus", G_CALLBACK(on_focus), NULL);
    g_signal_connect(dialog, "show", G_CALLBACK(on_show), state);
    g_signal_connect_after(dialog, "map", G_CALLBACK(on_mapped), NULL);
    g_signal_connect(dialog, "current-folder-changed", G_CALLBACK(on_folder_changed), NULL);
    g_signal_connect(dialog, "response", G_CALLBACK(on_response), state);
}

void gtk_module_init(int *argc, char ***argv)
{
    GObjectClass *class = g_type_class_ref(gtk_file_chooser_dialog_get_type());
    construct_dialog = class->constructed;
    class->constructed = on_constructed;
}
