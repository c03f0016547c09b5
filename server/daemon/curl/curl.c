#include "server/daemon/curl/curl.h"

#include <string.h>

static size_t discard(char *data, size_t size, size_t count, void *owner)
{
    return size * count;
}

void curl_prepare(CURL *curl, const struct curl_options *options)
{
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, options->verb);
    curl_easy_setopt(curl, CURLOPT_URL, options->url);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, options->headers);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, options->on_body ? options->on_body : discard);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, options->owner);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, options->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, options->connect_timeout_ms);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, (long)!options->use_signals);
    if (options->no_proxy)
        curl_easy_setopt(curl, CURLOPT_PROXY, "");
    if (options->ca_pem) {
        struct curl_blob ca = {(void *)options->ca_pem, strlen(options->ca_pem), CURL_BLOB_NOCOPY};
        curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &ca);
    }
}

long curl_status(CURL *curl)
{
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

const char *curl_response_header(CURL *curl, const char *name)
{
    struct curl_header *header;
    CURLHcode found = curl_easy_header(curl, name, 0, CURLH_HEADER, -1, &header);
    return found == CURLHE_OK ? header->value : NULL;
}
