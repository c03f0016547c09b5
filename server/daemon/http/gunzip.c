#include "server/daemon/http/gunzip.h"

#include <inttypes.h>

#define GZIP_ONLY (16 + MAX_WBITS)

bool gunzip_step(struct gunzip *gunzip, struct buffer *input, struct buffer *out, struct error *err)
{
    z_stream *stream = &gunzip->stream;
    if (gunzip->whole && input->length == 0)
        return true;
    /* One member may follow another, as in files that were joined with cat. */
    if (gunzip->whole)
        inflateReset(stream);
    else if (!gunzip->opened && inflateInit2(stream, GZIP_ONLY) != Z_OK)
        return error_set(err, ERROR_INTERNAL, "zlib did not start");
    gunzip->opened = true;

    size_t offered = MIN(input->length, GUNZIP_PIECE_MAX);
    stream->next_in = input->data;
    stream->avail_in = (uInt)offered;
    stream->next_out = buffer_reserve(out, GUNZIP_PIECE_MAX);
    stream->avail_out = GUNZIP_PIECE_MAX;
    int status = inflate(stream, Z_NO_FLUSH);
    buffer_consume(input, offered - stream->avail_in);
    out->length += GUNZIP_PIECE_MAX - stream->avail_out;
    gunzip->total += GUNZIP_PIECE_MAX - stream->avail_out;
    gunzip->whole = status == Z_STREAM_END;
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return error_set(err, ERROR_BAD_REQUEST, "the body is not sound gzip: %s",
                         stream->msg ?: zError(status));
    return gunzip->total <= gunzip->most ||
           error_set(err, ERROR_TOO_LARGE, "the body inflates to over %" PRIu64 " bytes",
                     gunzip->most);
}

bool gunzip_finish(const struct gunzip *gunzip, struct error *err)
{
    return gunzip->whole || error_set(err, ERROR_BAD_REQUEST, "the body's gzip is cut short");
}

void gunzip_free(struct gunzip *gunzip)
{
    if (gunzip->opened)
        inflateEnd(&gunzip->stream);
}
