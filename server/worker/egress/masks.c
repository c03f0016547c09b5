#include "server/worker/egress/masks.h"

#include <ctype.h>
#include <string.h>

static uint64_t bit_for(size_t run)
{
    return run ? UINT64_C(1) << (MIN(run, MASK_LENGTH_MAX) - 1) : 0;
}

void masks_note(struct masks *masks, const uint8_t *original, const uint8_t *shown, size_t size)
{
    for (const uint8_t *run; size > 0 && (run = memchr(shown, MASK_CHARACTER, size)) != NULL;) {
        size_t start = (size_t)(run - shown), end = start;
        while (end < size && shown[end] == MASK_CHARACTER)
            end++;
        if (memcmp(original + start, run, end - start) != 0)
            masks->lengths |= bit_for(end - start);
        original += end;
        shown += end;
        size -= end;
    }
}

static bool end_run(const struct masks *masks, struct mask_search *search)
{
    bool found = masks->lengths & bit_for(search->run);
    *search = (struct mask_search){0};
    return found;
}

bool masks_find(const struct masks *masks, struct mask_search *search, const void *piece,
                size_t size, bool last)
{
    static const char ESCAPE[] = "%2A";
    const uint8_t *bytes = piece;
    for (size_t i = 0; masks->lengths && i < size; i++) {
        bool continues = toupper(bytes[i]) == ESCAPE[search->escape] ||
                         (bytes[i] == MASK_CHARACTER && !search->escape);
        if (!continues && end_run(masks, search))
            return true;
        search->escape += toupper(bytes[i]) == ESCAPE[search->escape];
        if (bytes[i] == MASK_CHARACTER || search->escape == strlen(ESCAPE))
            *search = (struct mask_search){.run = MIN(search->run + 1, MASK_LENGTH_MAX)};
    }
    return last && end_run(masks, search);
}
