/* What nodes store in Nomad and say to each other is sealed with AES-256-GCM, under a key derived
 * from the fleet's. Sealed text is base64 of a version byte, the nonce, the tag and the ciphertext
 * of a JSON object. It opens only under the label that it was sealed with. */
#pragma once

#include "common/json.h"

struct envelope_key {
    uint8_t bytes[32];
};

enum envelope_form {
    ENVELOPE_PLAIN,
    ENVELOPE_PACKED, /* compressed, so never for a secret beside untrusted text */
};

struct envelope_key envelope_key_from(const char *fleet_key);
/* A JSON string. */
json_t *envelope_seal(const struct envelope_key *key, const char *label, const json_t *object,
                      enum envelope_form form);
/* NULL unless `sealed` is a string from envelope_seal() with this key and label. */
json_t *envelope_open(const struct envelope_key *key, const char *label, const json_t *sealed);
/* Whether its version is one that only a later Deskbox writes. */
bool envelope_is_newer(const json_t *sealed);
