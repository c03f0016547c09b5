#include "server/machine/qemu/luks.h"

#include "common/crypto.h"

#include <endian.h>
#include <string.h>

#define MAGIC "LUKS\xba\xbe"

/* The names and numbers are those of the LUKS1 specification. */
enum {
    SECTOR = 512,
    NAME_SIZE = 32,
    KEY_SIZE = 64, /* and the size of a SHA-512 hash */
    DIGEST_SIZE = 20,
    SALT_SIZE = 32,
    UUID_SIZE = 40,
    ITERATIONS = 1,
    STRIPES = 4000,
    MATERIAL_SIZE = STRIPES * KEY_SIZE,
    SLOTS = 8,
    FIRST_SLOT_SECTOR = 8,
    SLOT_SECTORS = 504,
    SLOT_ENABLED = 0x00ac71f3,
    SLOT_DISABLED = 0x0000dead,
};

static void must(int succeeded)
{
    if (!succeeded)
        abort();
}

static void put_padded(struct buffer *out, const char *text, size_t size)
{
    memcpy(memset(buffer_reserve(out, size), 0, size), text, strlen(text));
    out->length += size;
}

static void derive(const void *secret, size_t size, const uint8_t salt[SALT_SIZE],
                   uint8_t key[KEY_SIZE])
{
    must(PKCS5_PBKDF2_HMAC(secret, (int)size, salt, SALT_SIZE, ITERATIONS, EVP_sha512(), KEY_SIZE,
                           key));
}

/* A slot holds the master key split into stripes. Merging random stripes gives a random key. */
static void merge_stripes(const uint8_t *material, uint8_t master[KEY_SIZE])
{
    EVP_MD *sha512 = EVP_MD_fetch(NULL, "SHA512", NULL);
    uint8_t input[sizeof(uint32_t) + KEY_SIZE] = {0}, *block = input + sizeof(uint32_t);
    for (size_t stripe = 0; stripe < STRIPES; stripe++) {
        for (size_t i = 0; i < KEY_SIZE; i++)
            block[i] ^= material[stripe * KEY_SIZE + i];
        if (stripe < STRIPES - 1)
            must(EVP_Digest(input, sizeof(input), block, NULL, sha512, NULL));
    }
    EVP_MD_free(sha512);
    memcpy(master, block, KEY_SIZE);
}

static void encrypt_sectors(uint8_t *data, size_t size, const uint8_t key[KEY_SIZE])
{
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    must(EVP_EncryptInit_ex(cipher, EVP_aes_256_xts(), NULL, key, NULL));
    for (uint64_t sector = 0; sector < size / SECTOR; sector++) {
        uint64_t tweak[2] = {htole64(sector)};
        uint8_t *start = data + sector * SECTOR;
        int done;
        must(EVP_EncryptInit_ex(cipher, NULL, NULL, NULL, (const uint8_t *)tweak) &&
             EVP_EncryptUpdate(cipher, start, &done, start, SECTOR));
    }
    EVP_CIPHER_CTX_free(cipher);
}

void luks_write_header(struct buffer *out, const char *passphrase)
{
    uint8_t master[KEY_SIZE], digest[KEY_SIZE], slot_key[KEY_SIZE];
    uint8_t master_salt[SALT_SIZE], slot_salt[SALT_SIZE];
    AUTO_FREE uint8_t *material = xmalloc(MATERIAL_SIZE);
    crypto_random(material, MATERIAL_SIZE);
    crypto_random(master_salt, SALT_SIZE);
    crypto_random(slot_salt, SALT_SIZE);
    merge_stripes(material, master);
    derive(master, KEY_SIZE, master_salt, digest);
    derive(passphrase, strlen(passphrase), slot_salt, slot_key);
    encrypt_sectors(material, MATERIAL_SIZE, slot_key);

    size_t start = out->length;
    buffer_append_text(out, MAGIC);
    buffer_put_u16(out, 1);
    put_padded(out, "aes", NAME_SIZE);
    put_padded(out, "xts-plain64", NAME_SIZE);
    put_padded(out, "sha512", NAME_SIZE);
    buffer_put_u32(out, LUKS_HEADER_SIZE / SECTOR);
    buffer_put_u32(out, KEY_SIZE);
    buffer_append(out, digest, DIGEST_SIZE);
    buffer_append(out, master_salt, SALT_SIZE);
    buffer_put_u32(out, ITERATIONS);
    put_padded(out, "", UUID_SIZE);
    for (uint32_t slot = 0; slot < SLOTS; slot++) {
        buffer_put_u32(out, slot == 0 ? SLOT_ENABLED : SLOT_DISABLED);
        buffer_put_u32(out, ITERATIONS);
        buffer_append(out, slot_salt, SALT_SIZE);
        buffer_put_u32(out, FIRST_SLOT_SECTOR + slot * SLOT_SECTORS);
        buffer_put_u32(out, STRIPES);
    }
    put_padded(out, "", (size_t)FIRST_SLOT_SECTOR * SECTOR - (out->length - start));
    buffer_append(out, material, MATERIAL_SIZE);
}
