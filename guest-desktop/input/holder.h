/* On whose behalf a key or button is down. It comes up when the last of them lets go. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum holder {
    HOLDER_CALL = 1,   /* until the end of the op that is running */
    HOLDER_AGENT = 2,  /* key_down and mouse_down */
    HOLDER_PERSON = 4, /* the live view */
};

/* Adds or removes holders, and says whether that moves the key or button. */
static inline bool holders_change(uint8_t *holders, unsigned which, bool down)
{
    bool was_down = *holders != 0;
    *holders = (uint8_t)(down ? *holders | which : *holders & ~which);
    return was_down != (*holders != 0);
}
