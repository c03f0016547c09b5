#include "server/machine/qemu/memory_map.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

uint64_t memory_map_block_size(uint64_t memory_size)
{
    return roundup(howmany(memory_size, MEMORY_MAP_BLOCKS), MEMORY_MAP_BLOCK_UNIT);
}

uint64_t memory_map_memory_size(int map)
{
    struct stat status;
    return fstat(map, &status) == 0 && status.st_size > MEMORY_MAP_BLOCKS
               ? (uint64_t)status.st_size - MEMORY_MAP_BLOCKS
               : 0;
}

bool memory_map_apply(uint8_t *memory, int base, int map)
{
    uint8_t sources[MEMORY_MAP_BLOCKS];
    uint64_t size = memory_map_memory_size(map), block = memory_map_block_size(size);
    if (size == 0 || pread(map, sources, sizeof(sources), 0) != sizeof(sources))
        return false;

    size_t count = howmany(size, block);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && sources[end] == sources[first])
            end++;
        bool of_map = sources[first] == BLOCK_OF_MAP;
        uint64_t offset = first * block;
        if (sources[first] != BLOCK_OF_ZEROS &&
            mmap(memory + offset, MIN(end * block, size) - offset, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE, of_map ? map : base,
                 (off_t)(offset + (of_map ? MEMORY_MAP_BLOCKS : 0))) == MAP_FAILED)
            return false;
    }
    return true;
}
