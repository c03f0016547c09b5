#include "server/protocol/upstream_proxy.h"

#include "common/crypto.h"
#include "common/percent.h"

#include <string.h>
#include <strings.h>

bool upstream_proxy_parse(const char *url, struct endpoint *proxy, char **header, struct error *err)
{
    if (strncasecmp(url, "http://", strlen("http://")) != 0)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the upstream proxy: write it as http://[USER:PASSWORD@]HOST:PORT");

    AUTO_BUFFER struct buffer credentials = {0}, line = {0};
    const char *start = url + strlen("http://"), *at = strrchr(start, '@');
    if (at) {
        percent_decode(&credentials, start, (size_t)(at - start));
        buffer_append_text(&line, "Proxy-Authorization: Basic ");
        crypto_base64_encode(&line, credentials.data, credentials.length);
        buffer_append_text(&line, "\r\n");
        start = at + 1;
    }
    *header = xstrdup(buffer_text(&line));
    return endpoint_parse(start, strcspn(start, "/"), HOST_FROM_PERSON, PORT_HTTP, proxy, err) ||
           error_prefix(err, "the upstream proxy");
}
