#include "server/worker/egress/client_hello.h"

#include "common/buffer.h"

#define CLIENT_HELLO 1
#define VERSION_AND_RANDOM_SIZE 34
#define SERVER_NAME_EXTENSION 0
#define HOST_NAME_TYPE 0

/* Accepts exactly one name: with two, the site might use the one that was not checked. */
static bool read_name(struct reader extension, struct host *name)
{
    struct reader list = reader_slice(&extension, reader_u16(&extension));
    uint8_t type = reader_u8(&list);
    size_t length = reader_u16(&list);
    const char *text = (const char *)reader_bytes(&list, length);
    return reader_finished(&extension) && reader_finished(&list) && type == HOST_NAME_TYPE &&
           !name->name[0] && host_parse(text, length, HOST_FROM_WIRE, name, &(struct error){0});
}

static bool read_hello(struct reader hello, struct host *name)
{
    reader_bytes(&hello, VERSION_AND_RANDOM_SIZE);
    reader_bytes(&hello, reader_u8(&hello));  /* session */
    reader_bytes(&hello, reader_u16(&hello)); /* ciphers */
    reader_bytes(&hello, reader_u8(&hello));  /* compression */
    if (reader_finished(&hello))
        return true;

    struct reader extensions = reader_slice(&hello, reader_u16(&hello));
    while (extensions.remaining > 0 && !extensions.failed) {
        uint16_t type = reader_u16(&extensions);
        struct reader extension = reader_slice(&extensions, reader_u16(&extensions));
        if (type == SERVER_NAME_EXTENSION && !read_name(extension, name))
            return false;
    }
    return reader_finished(&extensions) && reader_finished(&hello);
}

enum parse_status client_hello_server_name(const uint8_t *data, size_t size, struct host *name)
{
    *name = (struct host){0};
    AUTO_BUFFER struct buffer handshake = {0};
    struct reader records = reader_of(data, MIN(size, CLIENT_HELLO_MAX));
    while (records.remaining > 0) {
        if (reader_u8(&records) != TLS_HANDSHAKE_RECORD)
            return PARSE_ERROR;
        reader_u16(&records); /* version */
        size_t length = reader_u16(&records);
        const uint8_t *fragment = reader_bytes(&records, length);
        if (records.failed)
            break;
        buffer_append(&handshake, fragment, length);

        struct reader message = reader_of(handshake.data, handshake.length);
        uint32_t type_and_size = reader_u32(&message);
        struct reader hello = reader_slice(&message, type_and_size & 0xffffff);
        if (!message.failed)
            return type_and_size >> 24 == CLIENT_HELLO && read_hello(hello, name) ? PARSE_DONE
                                                                                  : PARSE_ERROR;
    }
    return size >= CLIENT_HELLO_MAX ? PARSE_ERROR : PARSE_NEED_MORE;
}
