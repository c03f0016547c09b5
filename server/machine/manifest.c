#include "server/machine/manifest.h"

#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/link.h"
#include "common/text.h"
#include "server/machine/origin.h"
#include "server/machine/qemu.h"

#include <stdio.h>

#define MANIFEST_MAX (64 * KIB)
#define STILL_READABLE "; its files can still be exported"

enum {
    MANIFEST_VERSION = 1,
};

json_t *manifest_host_processor(void)
{
    AUTO_BUFFER struct buffer model = {0};
    json_t *flags = json_array();
    FILE *info = fopen("/proc/cpuinfo", "re");
    char line[8192];
    while (info && fgets(line, sizeof(line), info) && line[0] != '\n') {
        char *value = strchrnul(line, ':');
        value += strspn(value, ": ");
        *strchrnul(value, '\n') = '\0';
        if (text_after(line, "vendor_id") || text_after(line, "cpu family") ||
            text_after(line, "model\t"))
            buffer_printf(&model, "%s%s", model.length ? "-" : "", value);
        else if (text_after(line, "flags"))
            for (const char *flag; (flag = strsep(&value, " "));)
                json_array_append_new(flags, json_string(flag));
    }
    if (info)
        fclose(info);
    return json_pack("{ss so}", "model", buffer_text(&model), "flags", flags);
}

bool manifest_write(const struct machine *machine, const char *snapshot, struct error *err)
{
    json_auto_t *manifest =
        json_pack("{si si ss ss si si sI sO so*}", "version", MANIFEST_VERSION, "link_version",
                  GUEST_PROTOCOL_VERSION, "isolation", isolation_name(machine->level), "size",
                  machine->size->name, "processors", machine->size->processors, "memory_mib",
                  machine->size->memory_mib, "disk_mib", (json_int_t)machine->disk_mib,
                  "machine_type", json_object_get(machine->description, "machine_type"),
                  "processor", machine->level == ISOLATION_KVM ? manifest_host_processor() : NULL);
    AUTO_BUFFER struct buffer text = {0};
    json_write(&text, manifest);
    AUTO_CLOSE int file = origin_open(snapshot, ORIGIN_MANIFEST, O_WRONLY | O_CREAT | O_EXCL, err);
    return file >= 0 && (file_write_all(file, text.data, text.length) ||
                         error_errno(err, "cannot write the snapshot's manifest"));
}

json_t *manifest_read(const char *snapshot, struct error *err)
{
    AUTO_FREE char *path = xasprintf("%s/" ORIGIN_MANIFEST, snapshot);
    AUTO_BUFFER struct buffer text = {0};
    if (!file_read(AT_FDCWD, path, MANIFEST_MAX, &text, err))
        return NULL;
    json_auto_t *manifest = json_parse(text.data, text.length, err);
    int64_t version = json_get_integer(manifest, "version", 0);
    int64_t disk_mib = json_get_integer(manifest, "disk_mib", 0);
    if (version > MANIFEST_VERSION)
        error_set(err, ERROR_UNSUPPORTED, "the snapshot was made by a later version of Deskbox");
    else if (version < 1 || disk_mib < MACHINE_DISK_MIN_MIB || disk_mib > MACHINE_DISK_MAX_MIB)
        error_set(err, ERROR_INTERNAL, "%s is damaged", path);
    else
        return STEAL(manifest);
    return NULL;
}

static bool check_processor(const json_t *saved, struct error *err)
{
    json_auto_t *ours = manifest_host_processor();
    const char *model = json_get_string(saved, "model", "");
    if (!text_equal(model, json_get_string(ours, "model", NULL)))
        return error_set(err, ERROR_UNSUPPORTED,
                         "the snapshot needs the processor %.60s, and this host has %s", model,
                         json_get_string(ours, "model", ""));
    size_t index;
    const json_t *flag;
    json_array_foreach(json_object_get(saved, "flags"), index, flag)
        if (json_is_string(flag) &&
            !json_array_has_string(json_object_get(ours, "flags"), json_string_value(flag)))
            return error_set(err, ERROR_UNSUPPORTED,
                             "the snapshot needs a processor with %.40s, which this host lacks",
                             json_string_value(flag));
    return true;
}

static bool check_host(const json_t *manifest, struct error *err)
{
    int64_t link_version = json_get_integer(manifest, "link_version", 0);
    if (link_version != GUEST_PROTOCOL_VERSION)
        return error_set(err, ERROR_UNSUPPORTED,
                         "the snapshot's guest speaks version %jd of the link, and this Deskbox %d",
                         (intmax_t)link_version, GUEST_PROTOCOL_VERSION);

    enum isolation level;
    const struct machine_size *size = machine_size_find(json_get_string(manifest, "size", ""), err);
    if (!isolation_parse(json_get_string(manifest, "isolation", ""), &level, err) ||
        !driver_of(level)->is_vm || !size ||
        size->processors != json_get_integer(manifest, "processors", 0) ||
        size->memory_mib != json_get_integer(manifest, "memory_mib", 0))
        return error_set(err, ERROR_UNSUPPORTED, "this Deskbox has no VM of the snapshot's size");
    if (level == ISOLATION_KVM && !check_processor(json_object_get(manifest, "processor"), err))
        return false;

    const char *type = json_get_string(manifest, "machine_type", "");
    json_auto_t *types = qemu_machine_types(err);
    return types &&
           (json_array_has_string(types, type) ||
            error_set(err, ERROR_UNSUPPORTED,
                      "the snapshot needs the machine type %.40s, which this QEMU lacks", type));
}

bool manifest_check_host(const json_t *manifest, struct error *err)
{
    struct error cause;
    if (check_host(manifest, &cause))
        return true;
    return error_set(err, cause.code, "%s%s", cause.message,
                     cause.code == ERROR_UNSUPPORTED ? STILL_READABLE : "");
}

json_t *manifest_description(const json_t *manifest)
{
    static const char *const FIELDS[] = {"isolation", "size", "machine_type", "disk_mib"};

    json_t *description = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(FIELDS); i++)
        json_object_set(description, FIELDS[i], json_object_get(manifest, FIELDS[i]));
    return description;
}
