/* The library that a clone's QEMU preloads. QEMU can map a guest's memory from one file or from
 * none, and frees pages only in the second case. So it is told to allocate anonymous memory, and
 * this lays the shared blocks over that. */
#include "server/machine/qemu/memory_map.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void fill(uint8_t *memory)
{
    int base = open(MEMORY_MAP_BASE, O_RDONLY | O_CLOEXEC);
    if (!memory_map_apply(memory, base, MEMORY_MAP_FD) ||
        write(MEMORY_MAP_ADDRESS_FD, &memory, sizeof(memory)) != sizeof(memory)) {
        perror("cannot map the guest's memory");
        _exit(EXIT_FAILURE);
    }
    close(base);
    close(MEMORY_MAP_ADDRESS_FD);
}

/* QEMU reserves a little more than it needs, and then maps exactly the guest's memory within that.
 */
__attribute__((visibility("default"))) void *mmap64(void *addr, size_t len, int prot, int flags,
                                                    int fd, off64_t offset)
{
    static bool filled;

    void *memory = (void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset);
    if (!filled && memory != MAP_FAILED && (prot & PROT_WRITE) && (flags & MAP_ANONYMOUS) &&
        (flags & MAP_FIXED) && len == memory_map_memory_size(MEMORY_MAP_FD)) {
        filled = true;
        fill(memory);
    }
    return memory;
}
