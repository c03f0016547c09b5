#include "recorder/store/tokenizer.h"

#include "common/memory.h"

#include <unicode/ustring.h>
#include <unicode/utrans.h>

#define WORD_MAX 256 /* bytes; a longer word is indexed without folding */
#define FOLDED_MAX (4 * WORD_MAX)

/* Folding removes only accents and the optional vowels of Hebrew and Arabic. The marks of other
 * scripts tell words apart. */
#define FOLDING \
    u"NFKD; [\\u0300-\\u036F\\u0591-\\u05C7\\u0640\\u064B-\\u0652] Remove; Latin-ASCII; NFC"

/* One for each connection, and so for one thread. */
struct tokenizer {
    fts5_tokenizer unicode61;
    Fts5Tokenizer *splitter;
    UTransliterator *folding; /* made when it is first needed */
};

typedef int token_fn(void *owner, int flags, const char *word, int size, int start, int end);

struct pass {
    struct tokenizer *tokenizer;
    token_fn *on_token;
    void *owner;
};

static bool is_ascii(const char *text, int size)
{
    bool all = true;
    for (int i = 0; i < size; i++)
        all &= !(text[i] & 0x80);
    return all;
}

/* Actors' and types' words start with a private character, and have nothing to fold. */
static bool needs_folding(const char *word, int size)
{
    return !is_ascii(word, size) && size <= WORD_MAX && (uint8_t)*word != 0xf4;
}

/* Returns the length of `folded`, which is 0 if the text has no folded form, or -1. */
static int fold(struct tokenizer *tokenizer, const char *text, int size, char folded[FOLDED_MAX])
{
    UErrorCode status = U_ZERO_ERROR;
    if (!tokenizer->folding)
        tokenizer->folding = utrans_openU(FOLDING, -1, UTRANS_FORWARD, NULL, 0, NULL, &status);
    if (!tokenizer->folding)
        return -1;
    UChar wide[FOLDED_MAX], lower[FOLDED_MAX];
    int32_t length = 0;
    u_strFromUTF8(wide, FOLDED_MAX, &length, text, size, &status);
    utrans_transUChars(tokenizer->folding, wide, &length, FOLDED_MAX, 0, &(int32_t){length},
                       &status);
    length = u_strFoldCase(lower, FOLDED_MAX, wide, length, U_FOLD_CASE_DEFAULT, &status);
    u_strToUTF8(folded, FOLDED_MAX, &length, lower, length, &status);
    return U_SUCCESS(status) ? length : 0;
}

static int on_word(void *owner, int flags, const char *word, int size, int start, int end)
{
    struct pass *pass = owner;
    char folded[FOLDED_MAX];
    int length = needs_folding(word, size) ? fold(pass->tokenizer, word, size, folded) : 0;
    if (length < 0)
        return SQLITE_ERROR;
    return length ? pass->on_token(pass->owner, flags, folded, length, start, end)
                  : pass->on_token(pass->owner, flags, word, size, start, end);
}

static void on_folded(sqlite3_context *call, int count, sqlite3_value **arguments)
{
    const char *text = (const char *)sqlite3_value_text(arguments[0]);
    int size = sqlite3_value_bytes(arguments[0]);
    char folded[FOLDED_MAX];
    int length =
        text && !is_ascii(text, size) ? fold(sqlite3_user_data(call), text, size, folded) : 0;
    if (length < 0)
        sqlite3_result_error_code(call, SQLITE_ERROR);
    else if (length)
        sqlite3_result_text(call, folded, length, SQLITE_TRANSIENT);
    else
        sqlite3_result_value(call, arguments[0]);
}

static int tokenize(Fts5Tokenizer *instance, void *owner, int flags, const char *text, int size,
                    token_fn *on_token)
{
    struct tokenizer *tokenizer = (struct tokenizer *)instance;
    return tokenizer->unicode61.xTokenize(tokenizer->splitter,
                                          &(struct pass){tokenizer, on_token, owner}, flags, text,
                                          size, on_word);
}

/* All tables share the connection's one tokenizer. */
static int on_create(void *owner, const char **arguments, int count, Fts5Tokenizer **instance)
{
    *instance = owner;
    return SQLITE_OK;
}

static void on_delete(Fts5Tokenizer *instance)
{
}

static void tokenizer_free(void *owner)
{
    struct tokenizer *tokenizer = owner;
    tokenizer->unicode61.xDelete(tokenizer->splitter);
    utrans_close(tokenizer->folding);
    free(tokenizer);
}

static fts5_api *find_api(sqlite3 *database)
{
    fts5_api *api = NULL;
    sqlite3_stmt *query = NULL;
    if (sqlite3_prepare_v2(database, "SELECT fts5(?)", -1, &query, NULL) == SQLITE_OK) {
        sqlite3_bind_pointer(query, 1, (void *)&api, "fts5_api_ptr", NULL);
        sqlite3_step(query);
    }
    sqlite3_finalize(query);
    return api;
}

int tokenizer_register(sqlite3 *database)
{
    const char *options[] = {"remove_diacritics", "2", "categories", "L* N* M* Co So"};
    fts5_api *api = find_api(database);
    AUTO_FREE struct tokenizer *tokenizer = NEW(struct tokenizer);
    void *context;
    if (!api || api->xFindTokenizer(api, "unicode61", &context, &tokenizer->unicode61) ||
        tokenizer->unicode61.xCreate(context, options, ARRAY_SIZE(options), &tokenizer->splitter))
        return SQLITE_ERROR;
    sqlite3_create_function(database, "fold", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, tokenizer,
                            on_folded, NULL, NULL);
    return api->xCreateTokenizer(api, TOKENIZER_NAME, STEAL(tokenizer),
                                 &(fts5_tokenizer){on_create, on_delete, tokenize}, tokenizer_free);
}
