/* Takes the recorder's place in bench/unrecorded/deskbox-worker, the baseline of
 * bench/recording.py. That program is never installed: Deskbox itself has no way to run without
 * recording. */
#include "common/clock.h"
#include "common/crypto.h"
#include "recorder/writer/writer.h"

#include <string.h>

struct replay_writer {
    int64_t seq;
};

struct replay_writer *replay_writer_prepare(void)
{
    return NEW(struct replay_writer);
}

bool replay_writer_begin(struct replay_writer *writer, int fd, const json_t *credentials,
                         struct error *err)
{
    return true;
}

int64_t replay_writer_event(struct replay_writer *writer, const char *type, const json_t *actor,
                            const json_t *data, struct error *err)
{
    return ++writer->seq;
}

int64_t replay_writer_seq(const struct replay_writer *writer)
{
    return writer->seq;
}

int64_t replay_writer_time_ms(const struct replay_writer *writer)
{
    return clock_wall_ms();
}

void replay_writer_encode_ahead(struct replay_writer *writer, const struct picture *picture)
{
}

void replay_writer_start_frame(struct replay_writer *writer, const struct picture *picture)
{
}

bool replay_writer_frame(struct replay_writer *writer, const struct picture *picture,
                         struct error *err)
{
    return true;
}

uint64_t replay_writer_frame_bytes(const struct replay_writer *writer)
{
    return 0;
}

bool replay_writer_is_half_full(const struct replay_writer *writer)
{
    return false;
}

bool replay_writer_tick(struct replay_writer *writer, struct error *err)
{
    return true;
}

bool replay_writer_seal(struct replay_writer *writer, struct error *err)
{
    return true;
}

/* A screenshot is hashed only for the replay. The linker's --wrap gives these their names. */
struct sha256_hex real_sha256(const void *data, size_t size) __asm__("__real_crypto_sha256");
struct sha256_hex sha256_but_of_png(const void *data, size_t size) __asm__("__wrap_crypto_sha256");

struct sha256_hex sha256_but_of_png(const void *data, size_t size)
{
    static const char SIGNATURE[] = "\x89PNG";
    bool is_png = size > strlen(SIGNATURE) && memcmp(data, SIGNATURE, strlen(SIGNATURE)) == 0;
    return real_sha256(data, is_png ? 0 : size);
}
