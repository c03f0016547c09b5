#include "recorder/format/tail.h"

#include "common/text.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

bool tail_write(int fd, uint64_t offset, struct span bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t written = TEMP_FAILURE_RETRY(
            pwrite(fd, bytes.data + done, bytes.size - done, (off_t)(offset + done)));
        if (written < 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

bool tail_is_at(int fd, uint64_t offset)
{
    struct stat status;
    return fstat(fd, &status) == 0 && (uint64_t)status.st_size == offset;
}

json_t *tail_to_json(const struct chain *chain)
{
    struct sha256_hex hash;
    text_from_bytes(hash.text, chain->hash, sizeof(chain->hash));
    return json_pack("{sI sI sI sI ss}", "offset", (json_int_t)chain->offset, "records",
                     (json_int_t)chain->records, "seq", (json_int_t)chain->seq, "time_ms",
                     (json_int_t)chain->time_ms, "hash", hash.text);
}

bool tail_from_json(struct chain *chain, const json_t *object)
{
    *chain = (struct chain){
        .offset = (uint64_t)json_get_integer(object, "offset", 0),
        .records = (uint64_t)json_get_integer(object, "records", 0),
        .seq = json_get_integer(object, "seq", 0),
        .time_ms = json_get_integer(object, "time_ms", 0),
    };
    return text_to_bytes(json_get_string(object, "hash", ""), chain->hash, sizeof(chain->hash));
}
