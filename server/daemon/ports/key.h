/* The key in a port's URL: NAME.TOKEN.SIGNATURE. The name, PORT-ID-SESSION, is also the first label
 * of the port's own host, and TOKEN is the id of the token that opened it. The server signs the
 * two, and so stores nothing. Whether the port is still open is for its worker to say. */
#pragma once

#include "server/protocol/token.h"

#define PORT_SIGNATURE_LENGTH 32

struct vault;

struct port_key {
    uint16_t port;
    char id[NAME_SIZE], session[NAME_SIZE], token_id[NAME_SIZE];
    char signature[PORT_SIGNATURE_LENGTH + 1];
};

/* Reads `length` bytes, without judging the signature. */
bool port_key_parse(const char *text, size_t length, struct port_key *key);
/* The caller frees these two. */
char *port_key_name(const struct port_key *key);
char *port_key_text(const struct port_key *key);

void port_key_sign(struct port_key *key, const struct vault *vault);
bool port_key_is_genuine(const struct port_key *key, const struct vault *vault);
