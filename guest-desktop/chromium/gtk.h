/* The part of GTK 3 that the file dialog's module calls. GTK's own headers would add a hundred
 * packages to every build of an image, and version 3's interface no longer changes. */
#pragma once

#include <glib-object.h>

enum {
    GTK_RESPONSE_ACCEPT = -3,
    GTK_FILE_CHOOSER_ACTION_SAVE = 1,
    GTK_PHASE_CAPTURE = 1,
};

GType gtk_file_chooser_dialog_get_type(void);
int gtk_file_chooser_get_action(GObject *chooser);
char *gtk_file_chooser_get_current_folder(GObject *chooser);
gboolean gtk_file_chooser_set_current_folder(GObject *chooser, const char *path);
void gtk_file_chooser_set_extra_widget(GObject *chooser, GObject *widget);
gboolean gtk_file_chooser_remove_shortcut_folder(GObject *chooser, const char *path,
                                                 GError **error);
GSList *gtk_file_chooser_get_filenames(GObject *chooser);

GObject *gtk_dialog_add_button(GObject *dialog, const char *label, int response);
GObject *gtk_dialog_get_widget_for_response(GObject *dialog, int response);
void gtk_dialog_set_default_response(GObject *dialog, int response);
void gtk_dialog_response(GObject *dialog, int response);

GType gtk_entry_get_type(void);
GObject *gtk_entry_get_completion(GObject *entry);
GType gtk_label_get_type(void);
const char *gtk_button_get_label(GObject *button);
void gtk_widget_set_sensitive(GObject *widget, gboolean sensitive);
void gtk_widget_destroy(GObject *widget);
GObject *gtk_gesture_multi_press_new(GObject *widget);
void gtk_event_controller_set_propagation_phase(GObject *controller, int phase);
gboolean gdk_event_get_keyval(const void *event, guint *keyval);

/* GTK calls this in each library that GTK3_MODULES names. */
__attribute__((visibility("default"))) void gtk_module_init(int *argc, char ***argv);
