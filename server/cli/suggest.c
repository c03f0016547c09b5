#include "server/cli/suggest.h"

#include "common/text.h"

#include <ctype.h>

#define WORD_MAX 40

/* Words that other programs use for our verbs. */
static const char *const SYNONYMS[][2] = {
    {"ls", "list"},      {"ps", "list"},     {"rm", "delete"},     {"remove", "delete"},
    {"kill", "delete"},  {"stop", "delete"}, {"delete", "remove"}, {"delete", "revoke"},
    {"new", "create"},   {"add", "create"},  {"add", "put"},       {"set", "put"},
    {"create", "put"},   {"get", "show"},    {"inspect", "show"},  {"approve", "allow"},
    {"start", "create"}, {"start", "serve"}, {"run", "exec"},      {"status", "info"},
};

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, changes and swaps of neighbours. */
static size_t edits_between(const char *a, size_t rows, const char *b, size_t columns)
{
    size_t edits[WORD_MAX + 1][WORD_MAX + 1];
    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            size_t least = MAX(i, j);
            if (i && j)
                least = MIN(edits[i - 1][j - 1] + !same(a[i - 1], b[j - 1]),
                            MIN(edits[i - 1][j], edits[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
                least = MIN(least, edits[i - 2][j - 2] + 1);
            edits[i][j] = least;
        }
    return edits[rows][columns];
}

void suggestion_offer(struct suggestion *best, const char *word)
{
    size_t typed = strlen(best->typed), length = strlen(word);
    if (typed > WORD_MAX || length > WORD_MAX)
        return;
    size_t distance = edits_between(best->typed, typed, word, length);
    if (typed >= 3 && strncasecmp(best->typed, word, typed) == 0)
        distance = MIN(distance, 1);
    for (size_t i = 0; i < ARRAY_SIZE(SYNONYMS); i++)
        if (text_equal(best->typed, SYNONYMS[i][0]) && text_equal(word, SYNONYMS[i][1]))
            distance = 0;
    if (distance <= (typed + 1) / 3 && (!best->word || distance < best->distance)) {
        best->word = word;
        best->distance = distance;
    }
}
