/* A replay under construction, in memory, for the tests of the file format. */
#pragma once

#include "common/file.h"
#include "recorder/format/tail.h"
#include "recorder/format/verify.h"
#include "recorder/store/signer.h"
#include "recorder/writer/writer.h"
#include "tests/unit/unit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct recording {
    int fd;
    EVP_PKEY *key; /* the server's */
    struct key_set keys;
    json_t *credentials;
};

#define AUTO_RECORDING CLEANUP(recording_free)

static inline struct recording recording_begin(void)
{
    struct recording recording = {
        .fd = memfd_create("replay", MFD_ALLOW_SEALING),
        .key = signing_generate(),
    };
    struct public_key public = signing_public(recording.key);
    key_set_add(&recording.keys, &public);
    json_auto_t *session = json_pack("{ss}", "id", "one");
    struct error err;
    recording.credentials = signer_begin(recording.fd, recording.key, session, 1, &err);
    assert_non_null(recording.credentials);
    return recording;
}

static inline void recording_free(struct recording *recording)
{
    close(recording->fd);
    EVP_PKEY_free(recording->key);
    key_set_free(&recording->keys);
    json_decref(recording->credentials);
}

static inline struct replay_writer *open_writer(int fd, const json_t *credentials)
{
    struct replay_writer *writer = replay_writer_prepare();
    struct error err;
    assert_true(replay_writer_begin(writer, fd, credentials, &err));
    return writer;
}

/* With a descriptor of its own, as a worker has. */
static inline struct replay_writer *recording_writer(const struct recording *recording)
{
    AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", recording->fd);
    return open_writer(open(path, O_WRONLY), recording->credentials);
}

static inline int64_t write_text(struct replay_writer *writer, const char *type, const char *text,
                                 struct error *err)
{
    json_auto_t *actor = json_pack("{ss ss}", "kind", "agent", "subject", "bot");
    json_auto_t *data = json_pack("{ss}", "text", text);
    return replay_writer_event(writer, type, actor, data, err);
}

static inline enum verdict recording_verdict(const struct recording *recording)
{
    enum verdict verdict;
    struct error err;
    json_auto_t *report = replay_verify(recording->fd, &recording->keys, "one", &verdict, &err);
    assert_non_null(report);
    return verdict;
}

static inline bool recording_recover(const struct recording *recording)
{
    bool changed;
    struct error err;
    assert_true(signer_recover(recording->fd, recording->key, &recording->keys, &changed, &err));
    return changed;
}
