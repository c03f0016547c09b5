#include "server/machine/machine.h"

#include "common/file.h"
#include "common/json.h"
#include "common/log.h"
#include "server/machine/driver.h"
#include "server/machine/jail.h"
#include "server/machine/layers.h"
#include "server/machine/recipe.h"
#include "server/machine/scribe.h"
#include "server/machine/size.h"

#include <strings.h>
#include <sys/socket.h>

static const struct {
    const char *name;
    const struct driver *driver;
} levels[ISOLATION_COUNT] = {
    [ISOLATION_KVM] = {"kvm", &kvm_driver},
    [ISOLATION_EMULATED] = {"emulated", &emulated_driver},
    [ISOLATION_CONTAINER] = {"container", &container_driver},
};

struct machine {
    char *folder;
    char *log;
    pid_t pid, scribe;
    int link;
    struct cache_holds holds;
};

const char *isolation_name(enum isolation level)
{
    return levels[level].name;
}

bool isolation_parse(const char *name, enum isolation *level, struct error *err)
{
    for (*level = 0; *level < ISOLATION_COUNT; ++*level)
        if (strcasecmp(name, levels[*level].name) == 0)
            return true;
    return error_set(err, ERROR_BAD_REQUEST,
                     "unknown isolation level \"%.40s\"; use kvm, emulated or container", name);
}

bool isolation_check(enum isolation level, struct error *err)
{
    /* Every level's image is built in a jail with the guests' ids. */
    if (levels[level].driver->check(err) &&
        jail_run((const char *[]){"true", NULL}, true, NULL, err))
        return true;
    err->code = ERROR_UNSUPPORTED;
    return false;
}

static bool hold_entries(struct cache_holds *holds, const json_t *description, struct error *err)
{
    size_t index;
    const json_t *layer;
    json_array_foreach(json_object_get(description, "layers"), index, layer)
        if (!cache_holds_add(holds, json_string_value(layer), err))
            return false;

    const char *kernel = json_get_string(description, "kernel", NULL);
    const char *template = json_get_string(description, "template", NULL);
    return (!kernel || cache_holds_add(holds, kernel, err)) &&
           (!template || cache_holds_add(holds, template, err));
}

struct machine_image *machine_image_prepare(const struct machine_order *order, struct error *err)
{
    const struct driver *driver = levels[order->level].driver;
    const struct machine_size *size = machine_size_find(order->size, err);
    AUTO_FREE char *recipe = NULL;
    if (!size || !recipe_find(order->image, &recipe, err))
        return NULL;
    json_t *description = layers_build(recipe, driver->is_vm, err);
    if (!description)
        return NULL;
    json_object_set_new(description, "isolation", json_string(isolation_name(order->level)));
    json_object_set_new(description, "size", json_string(size->name));

    struct machine_image *image = NEW(struct machine_image);
    *image = (struct machine_image){.description = description, .memory = -1};
    if (!hold_entries(&image->holds, description, err) ||
        (driver->prepare && !driver->prepare(image, order->ca_pem, err))) {
        machine_image_free(image);
        return NULL;
    }
    return image;
}

json_t *machine_image_description(const struct machine_image *image)
{
    return image->description;
}

void machine_image_free(struct machine_image *image)
{
    if (!image)
        return;
    json_decref(image->description);
    cache_holds_release(&image->holds);
    fd_close(&image->memory);
    free(image);
}

static bool launch(struct machine *machine, const json_t *description, struct error *err)
{
    enum isolation level;
    if (!isolation_parse(json_get_string(description, "isolation", ""), &level, err) ||
        !hold_entries(&machine->holds, description, err) ||
        !file_make_folder(machine->folder, 0700, err))
        return false;

    AUTO_CLOSE int output = -1;
    machine->scribe = scribe_start(machine->log, &output, err);
    if (machine->scribe < 0)
        return false;

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return error_errno(err, "cannot create a link");
    machine->link = pair[0];
    AUTO_CLOSE int guest_end = pair[1];

    struct launch launch = {description, machine->folder, guest_end, output};
    machine->pid = levels[level].driver->start(&launch, err);
    return machine->pid > 0;
}

struct machine *machine_start(const json_t *description, const char *folder, struct error *err)
{
    struct machine *machine = NEW(struct machine);
    machine->folder = xstrdup(folder);
    machine->log = xasprintf("%s/log", folder);
    machine->link = -1;
    if (launch(machine, description, err))
        return machine;

    if (machine->scribe > 0)
        scribe_finish(machine->scribe);
    machine->scribe = 0;
    AUTO_FREE char *words = machine_last_words(machine);
    if (*words)
        error_prefix(err, "%s", words);
    machine_stop(machine);
    return NULL;
}

int machine_take_link(struct machine *machine)
{
    return fd_steal(&machine->link);
}

pid_t machine_pid(const struct machine *machine)
{
    return machine->pid;
}

char *machine_last_words(const struct machine *machine)
{
    return scribe_last_words(machine->log);
}

void machine_stop(struct machine *machine)
{
    if (!machine)
        return;
    if (machine->pid > 0)
        jail_kill(machine->pid);
    if (machine->scribe > 0)
        scribe_finish(machine->scribe);

    struct error err;
    if (!machine_clean_up(machine->folder, &err))
        log_warning("%s", err.message);
    cache_holds_release(&machine->holds);
    fd_close(&machine->link);
    free(machine->log);
    free(machine->folder);
    free(machine);
}

bool machine_clean_up(const char *folder, struct error *err)
{
    /* A guest's own files are in a tmpfs or inside a disk, so everything here is ours. */
    return file_remove_tree(folder, err);
}
