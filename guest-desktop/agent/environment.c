#include "guest-desktop/agent/environment.h"

#include "common/text.h"
#include "guest-desktop/agent/settings.h"

#include <unistd.h>

void environment_add(json_t **variables, const json_t *head)
{
    *variables = *variables ?: json_object();
    json_object_update(*variables, json_object_get(head, "env"));
}

void environment_apply(json_t *variables, json_t *head)
{
    /* With LD_PRELOAD, whoever made the session would become root through an admin's command. */
    bool as_root = text_equal(json_get_string(head, "user", NULL), "root");
    if (!variables || (as_root && access(SUDOERS, F_OK) != 0))
        return;
    json_t *merged = json_copy(variables);
    json_object_update(merged, json_object_get(head, "env"));
    json_object_set_new(head, "env", merged);
}
