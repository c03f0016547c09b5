/* What the server itself writes to a replay file, under its own key: the header that certifies a
 * worker, and the notes that follow once the worker has gone. These block. */
#pragma once

#include "recorder/format/scanner.h"

/* Writes the header to an empty file and returns the credentials for a replay_writer. `number`
 * puts the server's replays in order. */
json_t *signer_begin(int fd, EVP_PKEY *key, const json_t *session, int64_t number,
                     struct error *err);
/* Appends to `out` a file that has no worker, and so holds only notes. */
void signer_begin_log(struct buffer *out, EVP_PKEY *key, const char *name);

/* Appends a note at `chain`, which moves past it, and waits for the disk. */
bool signer_note(int fd, struct chain *chain, EVP_PKEY *key, const char *type, const json_t *actor,
                 const json_t *data, struct error *err);
/* The same for an array of {type, actor, data}, in one write. */
bool signer_notes(int fd, struct chain *chain, EVP_PKEY *key, const json_t *notes,
                  struct error *err);

/* True if what stopped the scanner is a last write that never finished. */
bool signer_is_unfinished(const struct scanner *scanner);

/* Closes a file whose writer left no seal: drops a last, torn record and adds a note. Any other
 * fault is evidence, so such a file is left as it is, as is one that is closed already. Fails with
 * ERROR_WRONG_STATE while the writer lives. */
bool signer_recover(int fd, EVP_PKEY *key, const struct key_set *keys, bool *changed,
                    struct error *err);

/* Readies such a file for another writer instead, with the same key. Returns its credentials, less
 * that key, and where it `end`s. */
json_t *signer_reopen(int fd, const struct key_set *keys, struct chain *end, struct error *err);

/* Overwrites the body of the event at `offset` with zeros, without waiting for the disk. Write the
 * note first. */
bool signer_blank(int fd, uint64_t offset, int64_t seq, struct error *err);
/* The same for a frame. */
bool signer_blank_frame(int fd, uint64_t offset, struct error *err);
