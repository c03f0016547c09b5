/* How a VM's memory is put together from what it shares with others. The library that QEMU preloads
 * has this file too, so it uses nothing else of ours.
 *
 * The memory is divided into blocks. A map is a file that starts with one byte for each block,
 * which says where the block comes from. The blocks that the map holds itself follow, each at its
 * place in the memory. Blocks of zeros are anonymous memory: mapped from a hole in a file, a page
 * that the guest wrote would cost the host two, and one of them for good. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each block may be a mapping of its own, and a process may have 65,530. */
#define MEMORY_MAP_BLOCKS 32768
#define MEMORY_MAP_BLOCK_UNIT 65536

/* What the library finds in QEMU's process: the map, the template's memory, and a pipe to which it
 * writes the address of the guest's memory. */
#define MEMORY_MAP_FD 7
#define MEMORY_MAP_BASE "/vm/base.memory"
#define MEMORY_MAP_ADDRESS_FD 8

enum block_source {
    BLOCK_OF_ZEROS,
    BLOCK_OF_BASE,
    BLOCK_OF_MAP,
};

uint64_t memory_map_block_size(uint64_t memory_size);
/* The size of the memory that a map describes, or 0. */
uint64_t memory_map_memory_size(int map);
/* Lays the blocks of `base` and of `map`, copy-on-write, over the anonymous memory at `memory`. */
bool memory_map_apply(uint8_t *memory, int base, int map);
