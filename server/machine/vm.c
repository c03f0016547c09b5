/* The `kvm` and `emulated` levels: every machine is a clone of a template. */
#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "server/machine/jail.h"
#include "server/machine/probe.h"
#include "server/machine/qemu.h"
#include "server/machine/template.h"

#include <unistd.h>

#define EMPTY_OVERLAY_MAX (4 * MIB)

static bool emulated_check(struct error *err)
{
    static const char *const programs[] = {QEMU_PROGRAM, "qemu-img", "bwrap", "mkfs.erofs",
                                           "mkfs.ext4"};

    for (size_t i = 0; i < ARRAY_SIZE(programs); i++) {
        AUTO_FREE char *path = jail_find_program(programs[i], err);
        if (!path)
            return false;
    }
    return true;
}

static bool kvm_check(struct error *err)
{
    struct error cause;
    if (!emulated_check(err))
        return false;
    return probe_kvm(&cause) ||
           error_set(err, ERROR_UNSUPPORTED,
                     "KVM does not work: %s. The levels container and emulated (--isolation) need "
                     "no KVM, but isolate less",
                     cause.message);
}

static bool vm_prepare(struct machine_image *image, const char *ca_pem, struct error *err)
{
    AUTO_FREE char *template = template_provide(image->description, ca_pem, err);
    if (!template || !cache_holds_add(&image->holds, template, err))
        return false;
    image->memory = template_load_memory(template, err);
    if (image->memory < 0)
        return false;

    json_object_set_new(image->description, "template", json_string(template));
    json_object_set_new(image->description, "memory",
                        json_sprintf("/proc/%d/fd/%d", getpid(), image->memory));
    return true;
}

/* Copying the template's empty overlay is quicker than running qemu-img. */
static bool create_overlay(const struct launch *launch, struct error *err)
{
    AUTO_FREE char *template =
        cache_entry_path(json_get_string(launch->description, "template", ""));
    AUTO_FREE char *source = xasprintf("%s/" QEMU_OVERLAY_FILE, template);
    AUTO_BUFFER struct buffer empty = {0};
    if (!file_read(AT_FDCWD, source, EMPTY_OVERLAY_MAX, &empty, err))
        return false;

    AUTO_FREE char *path = xasprintf("%s/" QEMU_OVERLAY_FILE, launch->folder);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || !file_write_all(fd, empty.data, empty.length))
        return error_errno(err, "cannot create %s", path);
    return true;
}

static pid_t vm_start(const struct launch *launch, struct error *err)
{
    return create_overlay(launch, err) ? qemu_clone(launch, err) : -1;
}

const struct driver kvm_driver = {
    .is_vm = true,
    .check = kvm_check,
    .prepare = vm_prepare,
    .start = vm_start,
};

const struct driver emulated_driver = {
    .is_vm = true,
    .check = emulated_check,
    .prepare = vm_prepare,
    .start = vm_start,
};
