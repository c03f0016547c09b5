/* Where the URLs of guests' ports lead: the --ports-* options of `deskbox serve`. */
#pragma once

#include "common/json.h"
#include "policy/host.h"

/* Entries for a table of fields. */
/* clang-format off */
#define PORT_OPTIONS                                                                               \
    {"ports_url", FIELD_TEXT, "a URL whose subdomains serve guests' ports; see docs/ports.md"},    \
    {"ports_listen", FIELD_TEXT, "HOST:PORT for those; by default the API's port plus 1000"},      \
    {"ports_tls_cert", FIELD_TEXT, "a PEM file: serve them over HTTPS with this wildcard chain"},  \
    {"ports_tls_key", FIELD_TEXT, "and this key"}
/* clang-format on */

#define PORTS_LOCAL_DOMAIN "localhost"
/* No client takes a certificate whose wildcard is right below a top-level name. */
#define PORTS_LOCAL_SANDBOX_DOMAIN "sandbox." PORTS_LOCAL_DOMAIN

struct port_settings {
    /* As clients see it. Without --ports-url the host is PORTS_LOCAL_DOMAIN, and the port 0. */
    struct endpoint domain;
    bool secure;
    struct endpoint listen; /* its port is 0 unless `listen_given` */
    bool listen_given;
    const char *tls_cert, *tls_key; /* paths, or NULL */
};

struct config;

/* Fills `config->ports`, after the rest. Its strings are borrowed from `options`. */
bool port_settings_read(struct config *config, const json_t *options, struct error *err);
/* Whether the URLs work on this machine alone. */
bool port_settings_are_local(const struct port_settings *settings);
/* Whether they work for a client that reaches the API at `base_url`. */
bool port_settings_reach(const struct port_settings *settings, const char *base_url);
/* What follows PORT-SANDBOX in a sandbox's host names. */
const char *port_settings_sandbox_domain(const struct port_settings *settings);
