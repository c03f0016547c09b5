/* The state of a cdp_read(). accessibility.c takes it from one frame to the next, and scan.c reads
 * each of them. */
#pragma once

#include "server/worker/cdp/elements.h"
#include "server/worker/cdp/frame.h"
#include "server/worker/cdp/outline.h"

#define SCAN_FRAMES_MAX 32

struct frame_entry {
    struct cdp_frame parent;
    char id[CDP_ID_SIZE];
    json_int_t element;
    bool pdf;
    json_t *request; /* the script's first argument */
    json_t *path;    /* the ids of the frames from the main one down to this */
    json_t *after;   /* the item that this frame's items follow, or NULL for the end */
};

struct scan {
    bool for_record; /* for the replay: read the page as it is, without waiting */
    enum cdp_reading reading;
    json_t *shared;           /* what the script is told in every frame */
    struct cdp_target target; /* the element to read, if its `ref` is set */
    char tab[CDP_ID_SIZE];
    struct outline outline;
    char group[32]; /* names the objects that Chromium holds for this call */
    struct frame_entry frames[SCAN_FRAMES_MAX];
    size_t count, current;
    int64_t started_ms;
    bool loading;

    /* Of the current frame. */
    json_int_t world, newest_node;
    json_t *arguments;  /* the request, and then each closed shadow root */
    json_t *unresolved; /* node ids of the roots not yet in `arguments` */
    unsigned root_depth;

    struct cdp_call *dropdown;
    json_t *options; /* its result, which covers every frame */
};

/* Steals `own`, which is what only one frame's script is told. */
json_t *scan_request_new(const struct scan *scan, json_t *own);
/* Both read the current frame, and then call scan_next_frame() or end the call. The first is for a
 * frame that the call is in, and the second enters it from its parent. */
void scan_frame(struct cdp_call *call);
void scan_child_frame(struct cdp_call *call);
void scan_next_frame(struct cdp_call *call);
/* Lets go of what Chromium holds for the current frame. */
void scan_release_objects(struct cdp_call *call);
