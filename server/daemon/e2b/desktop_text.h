/* The desktop SDKs type a text in chunks of 25, a command for each, and cut it wherever the count
 * falls: inside a secret's placeholder, and in JavaScript between the halves of a surrogate pair.
 * This puts both together again, and does no I/O. */
#pragma once

#include "common/json.h"

/* Parses a Start of `xdotool type` that has half of a pair, which no JSON string of ours can hold.
 * A noncharacter and four digits stand for that half. NULL for any other message. */
json_t *desktop_text_parse_message(const void *text, size_t size);

struct desktop_chunk {
    char *text; /* to type, and to be freed; NULL if all of it has to wait for the next chunk */
    size_t
        erase; /* so many characters first: the start of a placeholder, which was typed as it is */
};

/* `unfinished` is what one chunk leaves for the next, or NULL, and is replaced. `secrets` is as a
 * session's record has them. */
bool desktop_text_join(json_t **unfinished, const char *text, const json_t *secrets,
                       struct desktop_chunk *chunk, struct error *err);
