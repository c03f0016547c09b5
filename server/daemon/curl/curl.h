/* The libcurl options that every outgoing HTTP request sets. The caller owns the handle, adds any
 * options of its own and runs the transfer. */
#pragma once

#include "common/memory.h"

#include <curl/curl.h>

DEFINE_CLEANUP(CURL, curl_easy_cleanup)
DEFINE_CLEANUP(struct curl_slist, curl_slist_free_all)
#define AUTO_CURL CLEANUP(curl_easy_cleanup_cleanup)
#define AUTO_CURL_LIST CLEANUP(curl_slist_free_all_cleanup)

/* A member that is zero leaves libcurl's default. `headers` and `ca_pem` are borrowed. */
struct curl_options {
    const char *verb, *url;
    struct curl_slist *headers;
    curl_write_callback on_body; /* NULL discards the response's body */
    void *owner;
    long timeout_ms, connect_timeout_ms;
    const char *ca_pem;
    bool no_proxy;    /* ignore the proxy that the environment names */
    bool use_signals; /* libcurl may handle signals, which is safe only with a single thread */
};

/* Resets the handle, which keeps its open connections, and applies the options. */
void curl_prepare(CURL *curl, const struct curl_options *options);
/* The HTTP status of the response, or 0 if there is none yet. */
long curl_status(CURL *curl);
/* The value of a response header, or NULL. It is valid until the handle is used again. */
const char *curl_response_header(CURL *curl, const char *name);
