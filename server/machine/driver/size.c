#include "server/machine/driver/size.h"

#include <strings.h>

static const struct machine_size SIZES[] = {
    {"small", 1, 1024},
    {"medium", 2, 2048},
    {"large", 4, 4096},
};

const struct machine_size *machine_size_find(const char *name, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(SIZES); i++)
        if (strcasecmp(name ? name : "medium", SIZES[i].name) == 0)
            return &SIZES[i];
    error_set(err, ERROR_BAD_REQUEST, "unknown size \"%.40s\"; use small, medium or large", name);
    return NULL;
}
