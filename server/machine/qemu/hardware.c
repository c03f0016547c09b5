#include "server/machine/qemu/hardware.h"

#include "server/machine/driver/size.h"

#include <inttypes.h>

/* Guests get neither nested virtualisation nor performance counters, which have many of KVM's
 * bugs. */
static const char *const HIDDEN_FEATURES[] = {"svm", "vmx", "pmu", "perfctr-core"};

bool hardware_read(struct hardware *hardware, const json_t *description, struct error *err)
{
    *hardware = (struct hardware){
        .version = (int)json_get_integer(description, "hardware", 1),
        .size = machine_size_find(json_get_string(description, "size", ""), err),
        .machine_type = json_get_string(description, "machine_type", ""),
    };
    return hardware->size &&
           isolation_parse(json_get_string(description, "isolation", ""), &hardware->level, err);
}

json_t *hardware_hidden_features(void)
{
    json_t *properties = json_object();
    for (size_t i = 0; i < ARRAY_SIZE(HIDDEN_FEATURES); i++)
        json_object_set_new(properties, HIDDEN_FEATURES[i], json_false());
    return properties;
}

void hardware_add_accelerator(struct bubblewrap *bubblewrap, enum isolation level, int version)
{
    if (level == ISOLATION_KVM) {
        bubblewrap_add(bubblewrap->options, "--dev-bind /dev/kvm /dev/kvm");
        /* With "split", the I/O APIC is in the confined QEMU rather than in the host's kernel. */
        bubblewrap_add(bubblewrap->command, "-accel kvm,kernel-irqchip=%s",
                       version > 1 ? "split" : "on");
    } else {
        bubblewrap_add(bubblewrap->command, "-accel tcg,tb-size=256");
    }
}

/* Clones share the state of their programs' random generators, so the processor must have RDRAND.
 */
void hardware_add_processor(struct bubblewrap *bubblewrap, enum isolation level, int version)
{
    AUTO_BUFFER struct buffer model = {0};
    if (level == ISOLATION_KVM) {
        buffer_append_text(&model, "host");
    } else {
        buffer_append_text(&model, "qemu64,+rdrand,+ssse3,+sse4.1,+sse4.2,+popcnt");
        /* Without this, Linux wants a legacy timer beside the local APIC's. */
        buffer_append_text(&model, version > 1 ? ",+arat" : "");
    }
    for (size_t i = 0; i < ARRAY_SIZE(HIDDEN_FEATURES); i++)
        buffer_printf(&model, ",%s=off", HIDDEN_FEATURES[i]);
    bubblewrap_add(bubblewrap->command, "-cpu %s", buffer_text(&model));
}

/* The guest needs none of these: its X server provides the keyboard and screen, and its processors
 * keep time. It never suspends, and nothing is hot-plugged. */
static void drop_legacy_devices(json_t *qemu)
{
    bubblewrap_add(qemu, "-machine i8042=off,pit=off,pic=off,hpet=off,usb=off,graphics=off");
    bubblewrap_add(qemu, "-global ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off");
    bubblewrap_add(qemu, "-global ICH9-LPC.disable_s3=1 -global ICH9-LPC.disable_s4=1");
    bubblewrap_add(qemu, "-global apic-common.vapic=off");
}

/* The order of the devices gives their PCI addresses. */
void hardware_add_machine(struct bubblewrap *bubblewrap, const struct hardware *hardware,
                          uint64_t disk_mib, size_t layers)
{
    json_t *qemu = bubblewrap->command;
    bubblewrap_add(qemu, "-machine %s,memory-backend=memory,sata=off,smbus=off,vmport=off,smm=off",
                   hardware->machine_type);
    /* A file of device state alone has no description or configuration section, so QEMU must expect
     * none. */
    bubblewrap_add(qemu, "-machine suppress-vmdesc=on -global migration.send-configuration=off");
    bubblewrap_add(qemu, "-smp %d -m %d", hardware->size->processors, hardware->size->memory_mib);

    const char *modern = hardware->version > 1 ? ",disable-legacy=on" : "";
    /* The guest grows its file system to the size that it reads here. */
    bubblewrap_add(qemu, "-device virtio-blk-pci,drive=disk,serial=%" PRIu64 "%s", disk_mib,
                   modern);
    for (size_t i = 0; i < layers; i++)
        bubblewrap_add(qemu, "-device virtio-blk-pci,drive=layer%zu%s", i, modern);
    bubblewrap_add(qemu, "-serial chardev:console");
    bubblewrap_add(qemu,
                   "-device virtio-serial-pci,max_ports=2%s -device virtserialport,chardev=link",
                   modern);
    if (hardware->version > 1) {
        drop_legacy_devices(qemu);
        bubblewrap_add(qemu, "-device virtio-balloon-pci,free-page-reporting=on%s", modern);
    }
}
