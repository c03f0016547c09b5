#include "recorder/store/holds.h"

#include <string.h>

const char *hold_holder(const json_t *hold)
{
    return json_get_string(json_object_get(hold, "actor"), "subject", "");
}

bool hold_is_before(const json_t *hold, const json_t *other)
{
    return strcmp(json_get_string(hold, "time", ""), json_get_string(other, "time", "")) < 0;
}

void holds_describe(json_t *description, json_t *holds)
{
    json_t *list = json_array();
    const char *holder;
    json_t *hold;
    json_object_foreach(holds, holder, hold) {
        size_t place = json_array_size(list);
        while (place && hold_is_before(hold, json_array_get(list, place - 1)))
            place--;
        json_array_insert(list, place, hold);
    }
    json_object_update_new(description,
                           json_pack("{sO? so}", "hold", json_array_get(list, 0), "holds", list));
}
