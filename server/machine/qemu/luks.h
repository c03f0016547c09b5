/* The LUKS header with which QEMU encrypts a qcow2 file. `qemu-img create` spends over a second on
 * tuning its key derivation, which a random passphrase does not need. */
#pragma once

#include "common/buffer.h"

/* The room that a header takes. Only its start is ever written. */
#define LUKS_HEADER_SIZE (4040 * 512)

/* Appends the start of a version 1 header for AES-256-XTS, with a new master key in its first slot.
 */
void luks_write_header(struct buffer *out, const char *passphrase);
