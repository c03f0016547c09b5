#include "server/worker/cdp/refs.h"

#include "common/json.h"
#include "common/text.h"

#include <inttypes.h>

#define PREFIX "ref_"
#define KEY_SIZE 160

struct refs {
    int64_t used;
    json_t *blocks;  /* {document, first, key} by the block's number, oldest first */
    json_t *numbers; /* a block's number by its `key`, which tells the document and its part */
};

struct refs *refs_new(void)
{
    struct refs *refs = NEW(struct refs);
    *refs = (struct refs){.blocks = json_object(), .numbers = json_object()};
    return refs;
}

void refs_free(struct refs *refs)
{
    json_decref(refs->blocks);
    json_decref(refs->numbers);
    free(refs);
}

int64_t refs_used(const struct refs *refs)
{
    return refs->used;
}

void refs_skip(struct refs *refs, int64_t used)
{
    refs->used = MAX(refs->used, MIN(used, INT32_MAX));
}

static void forget_oldest(struct refs *refs)
{
    void *oldest = json_object_iter(refs->blocks);
    json_object_del(refs->numbers, json_get_string(json_object_iter_value(oldest), "key", ""));
    json_object_del(refs->blocks, json_object_iter_key(oldest));
}

static int64_t block_new(struct refs *refs, json_t *document, int64_t first, const char *key)
{
    if (json_object_size(refs->blocks) == REFS_BLOCKS_MAX)
        forget_oldest(refs);
    AUTO_FREE char *number = xasprintf("%" PRId64, refs->used);
    json_object_set_new(
        refs->blocks, number,
        json_pack("{sO sI ss}", "document", document, "first", (json_int_t)first, "key", key));
    json_object_set_new(refs->numbers, key, json_integer(refs->used));
    return refs->used++;
}

json_t *refs_name(struct refs *refs, json_t *document, int64_t number)
{
    char key[KEY_SIZE];
    int64_t within = number % REFS_BLOCK_SIZE, first = number - within;
    if (number < 1 || snprintf(key, sizeof(key), "%" PRId64 " %s %s", first,
                               json_get_string(document, "session", ""),
                               json_get_string(document, "world", "")) >= KEY_SIZE)
        return NULL;
    int64_t block = json_get_integer(refs->numbers, key, -1);
    if (block < 0)
        block = block_new(refs, document, first, key);
    return json_sprintf(PREFIX "%" PRId64, block * REFS_BLOCK_SIZE + within);
}

json_t *refs_find(const struct refs *refs, const char *ref, int64_t *number, struct error *err)
{
    const char *digits = text_after(ref, PREFIX);
    uint64_t value;
    if (!digits || !text_to_unsigned(digits, INT64_MAX, &value) ||
        value / REFS_BLOCK_SIZE >= (uint64_t)refs->used) {
        error_set(err, ERROR_BAD_REQUEST,
                  "this session has given no reference \"%.*s\"; take one such as ref_7 from the "
                  "page's outline, or from find",
                  (int)text_fitting(ref, 40), ref);
        return NULL;
    }
    AUTO_FREE char *key = xasprintf("%" PRIu64, value / REFS_BLOCK_SIZE);
    const json_t *block = json_object_get(refs->blocks, key);
    if (!block)
        refs_stale(err, ref, "page");
    *number = json_get_integer(block, "first", 0) + (int64_t)(value % REFS_BLOCK_SIZE);
    return json_object_get(block, "document");
}

bool refs_stale(struct error *err, const char *ref, const char *gone)
{
    return error_set(err, ERROR_WRONG_STATE,
                     "%s is stale: %s; read the page again for fresh references", ref,
                     text_equal(gone, "element") ? "its element has been removed from the page"
                                                 : "its page has been left, reloaded or closed");
}
