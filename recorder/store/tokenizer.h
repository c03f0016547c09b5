/* The full-text index's tokenizer. SQLite's unicode61 finds the words, and ICU folds each, so that
 * a word is found however its case, accents and special letters were written. */
#pragma once

#include <sqlite3.h>

#define TOKENIZER_NAME "folded"

/* Also defines fold(TEXT) in SQL, which leaves the case of ASCII to lower(). Returns an SQLite
 * result code. */
int tokenizer_register(sqlite3 *database);
