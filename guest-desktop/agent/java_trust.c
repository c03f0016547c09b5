#include "guest-desktop/agent/java_trust.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/reader.h"

#include <glib.h>
#include <string.h>

#define FOLDER "/etc/ssl/certs/java"
#define STORE FOLDER "/cacerts"
#define STORE_MAX (16 * MIB)
#define MAGIC 0xfeedfeed
#define FORMAT_VERSION 2
#define TRUSTED_CERTIFICATE 2
#define DIGEST_SIZE 20

static void put_text(struct buffer *out, const char *text)
{
    buffer_put_u16(out, (uint16_t)strlen(text));
    buffer_append_text(out, text);
}

static void put_certificate(struct buffer *out, const char *alias, const char *base64)
{
    gsize size;
    g_autofree guchar *der = g_base64_decode(base64, &size);
    buffer_put_u32(out, TRUSTED_CERTIFICATE);
    put_text(out, alias);
    buffer_put_u64(out, 0); /* when it was added */
    put_text(out, "X.509");
    buffer_put_u32(out, (uint32_t)size);
    buffer_append(out, der, size);
}

static void put_digest(struct buffer *store)
{
    /* The usual password, in UTF-16, and the format's fixed salt. */
    static const char KEY[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    g_autoptr(GChecksum) sum = g_checksum_new(G_CHECKSUM_SHA1);
    g_checksum_update(sum, (const guchar *)KEY, sizeof(KEY) - 1);
    g_checksum_update(sum, store->data, (gssize)store->length);
    g_checksum_get_digest(sum, buffer_reserve(store, DIGEST_SIZE), &(gsize){DIGEST_SIZE});
    store->length += DIGEST_SIZE;
}

bool java_trust_extend(const struct buffer *old, const char *alias, const json_t *certificates,
                       struct buffer *out)
{
    struct reader entries = reader_of(old->data, old->length);
    bool known = reader_u32(&entries) == MAGIC && reader_u32(&entries) == FORMAT_VERSION;
    uint32_t count = known ? reader_u32(&entries) : 0;
    known = known && entries.remaining >= DIGEST_SIZE;
    if (!known && old->length > 0)
        return false;

    buffer_put_u32(out, MAGIC);
    buffer_put_u32(out, FORMAT_VERSION);
    buffer_put_u32(out, count + (uint32_t)json_array_size(certificates));
    if (known)
        buffer_append(out, entries.data, entries.remaining - DIGEST_SIZE);
    for (size_t i = 0; i < json_array_size(certificates); i++) {
        AUTO_FREE char *numbered = xasprintf("%s-%zu", alias, i);
        put_certificate(out, numbered, json_string_value(json_array_get(certificates, i)));
    }
    put_digest(out);
    return true;
}

bool java_trust_install(const json_t *system, const json_t *own, struct error *err)
{
    AUTO_BUFFER struct buffer old = {0}, store = {0};
    if (!file_read(AT_FDCWD, STORE, STORE_MAX, &old, err) && err->code == ERROR_NOT_FOUND)
        java_trust_extend(&(struct buffer){0}, "system", system, &old);
    if (old.length == 0 || old.length > STORE_MAX ||
        !java_trust_extend(&old, "deskbox", own, &store))
        return error_set(err, ERROR_UNSUPPORTED, STORE " is not a JKS key store");
    return file_make_folder(FOLDER, 0755, err) &&
           file_replace(AT_FDCWD, STORE, 0644, store.data, store.length, err);
}
