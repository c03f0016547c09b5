/* The steps that one vendor call turns into, and the readers of a call's arguments. A reader that
 * meets a bad argument marks the script as refused and gives a harmless value, and a refused script
 * takes no more steps; so a translator reads and adds without checking each time. */
#pragma once

#include "common/json.h"

struct point {
    int x, y;
};

/* The screen, or the part of it that a tool shows, and the screenshots in whose pixels the model
 * answers. */
struct scale {
    int width, height;
    int image_width, image_height;
    struct point origin; /* of the part, on the screen */
};

/* What the request says beside its calls. */
struct options {
    int max_characters; /* of a command's output or a file's view */
    int timeout_ms;     /* of a command that names none */
    int max_edge;       /* of a screenshot, or 0 for the tool's own limit */
    json_t *memory;     /* an object in which tools keep what the session's next turn needs */
};

struct outcome;

struct script {
    const struct scale *scale;
    const struct options *options;
    json_t *steps;    /* [{method?, params, action}] */
    int action;       /* the index of the current action within its call, or -1 */
    size_t committed; /* this many steps still run if a later action is refused */
    bool refused;
    struct error why;
    /* For steps that depend on results: called once, when the steps so far have succeeded. */
    void (*then)(struct script *script, json_t *call, const struct outcome *outcome);
};

/* For screenshots that have no side longer than `edge`. */
struct scale scale_make(int width, int height, int edge);
struct point scale_to_image(const struct scale *scale, struct point on_screen);

void script_refuse(struct script *script, const char *format, ...) PRINTF_LIKE(2, 3);
/* Steals `params`. A NULL method asks for approval. */
void script_add(struct script *script, const char *method, json_t *params);
/* Like script_add(), but first adds the modifier keys in the field `name` of `object` to `params`.
 * That field may be absent, a list of key names, or a string such as "ctrl+shift". */
void script_add_with_modifiers(struct script *script, const char *method, json_t *params,
                               const json_t *object, const char *name);
/* Lets the screen settle, then takes the usual screenshot. */
void script_screenshot(struct script *script);

/* The field, or NULL if it is missing or null. */
json_t *argument(const json_t *object, const char *name);
/* `value` may be NULL, which is refused. `name` is for the message. */
double script_number(struct script *script, const json_t *value, const char *name, double least,
                     double most);
/* A fallback of NAN makes the field required. */
double script_field(struct script *script, const json_t *object, const char *name, double least,
                    double most, double fallback);
const char *script_text(struct script *script, const json_t *object, const char *name);
/* From [x, y] or {x, y} in a screenshot's pixels, to the screen's. */
struct point script_point(struct script *script, const json_t *value, const char *name);
/* Reads a direction as a unit step. Right and down are positive. */
struct point script_direction(struct script *script, const json_t *object, const char *name);
/* A new string such as "ctrl+a", from a list of key names or from such a string. */
json_t *script_chord(struct script *script, const json_t *object, const char *name);

/* {x, y} */
json_t *point_to_params(struct point point);
/* Gives at least one notch for any distance but zero, and at most LIMIT_SCROLL_NOTCHES. */
int notches_from_pixels(double pixels);
