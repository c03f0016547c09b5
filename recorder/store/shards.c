#include "recorder/store/shards.h"

#include <string.h>

/* The newest shard is full when it reaches either of these. */
#define SHARD_REPLAYS INT64_C(128)
#define SHARD_BYTES (INT64_C(2) * 1024 * 1024)

int64_t shards_find(struct index *index, int64_t number)
{
    return index_number(
        index, index_query(index, "SELECT first FROM shards WHERE first <= ? ORDER BY first DESC",
                           "i", number));
}

/* Whether the shard is full and `number` is above all replays, so a new shard can start there. */
static bool ends_before(struct index *index, int64_t shard, int64_t number)
{
    return index_number(
               index,
               index_query(
                   index,
                   "SELECT 1 FROM shards WHERE first = ?1 AND ?2 > max(?1, (SELECT max(number) "
                   "FROM replays),"
                   " (SELECT max(first) FROM shards))"
                   " AND (bytes >= ?3 OR (SELECT count(*) FROM replays WHERE number >= ?1) >= ?4)",
                   "iiii", shard, number, SHARD_BYTES, SHARD_REPLAYS)) > 0;
}

void shards_admit(struct index *index, int64_t number)
{
    int64_t shard = shards_find(index, number);
    if (shard >= 0 && !ends_before(index, shard, number))
        return;
    shard = shard < 0 ? 0 : number;
    index_run(index, "INSERT INTO shards (first) VALUES (?)", "i", shard);
    index_run_shard(index, shard,
                    "CREATE VIRTUAL TABLE " INDEX_SHARD " USING fts5 (" INDEX_SEARCH_COLUMNS
                    ", prefix = '1 2')",
                    "");
}

void shards_add_words(struct index *index, int64_t event_id, const char *words, const char *names)
{
    int64_t shard = shards_find(index, event_id >> INDEX_SEQ_BITS);
    index_run_shard(index, shard,
                    "INSERT INTO " INDEX_SHARD " (rowid, words, actor) VALUES (?, ?, ?)", "iss",
                    event_id, words, names);
    index_run(index, "UPDATE shards SET bytes = bytes + ? WHERE first = ?", "ii",
              (int64_t)(strlen(words) + strlen(names)), shard);
}

void shards_delete_words(struct index *index, int64_t first, int64_t last)
{
    int64_t shard = shards_find(index, first >> INDEX_SEQ_BITS);
    index_run_shard(index, shard, "DELETE FROM " INDEX_SHARD " WHERE rowid BETWEEN ? AND ?", "ii",
                    first, last);
    index_run(index, "INSERT OR IGNORE INTO scrub_due VALUES (?)", "i", shard);
}

static void drop(struct index *index, int64_t shard)
{
    index_run_shard(index, shard, "DROP TABLE " INDEX_SHARD, "");
    index_run(index, "DELETE FROM shards WHERE first = ?", "i", shard);
}

void shards_drop_all(struct index *index)
{
    for (int64_t shard; (shard = shards_find(index, INT64_MAX)) >= 0;)
        drop(index, shard);
}

static void scrub(struct index *index, int64_t shard)
{
    int64_t replay = index_number(
        index, index_query(index, "SELECT number FROM replays WHERE number >= ? ORDER BY number",
                           "i", shard));
    index_run(index, "BEGIN IMMEDIATE", "");
    /* FTS5 deletes a word by adding a marker that spells it. Only a full merge drops both. */
    if (replay >= 0 && shards_find(index, replay) == shard)
        index_run_shard(index, shard,
                        "INSERT INTO " INDEX_SHARD " (" INDEX_SHARD ") VALUES ('optimize')", "");
    else if (shards_find(index, shard) == shard)
        drop(index, shard);
    index_run(index, "COMMIT", "");
}

static int64_t next_due(struct index *index, int64_t after)
{
    return index_number(
        index, index_query(index, "SELECT shard FROM scrub_due WHERE shard > ? ORDER BY shard", "i",
                           after));
}

void shards_scrub(struct index *index)
{
    int64_t shard = next_due(index, -1);
    if (shard < 0)
        return;
    for (; shard >= 0; shard = next_due(index, shard))
        scrub(index, shard);
    index_compact(index);
    index_run(index, "DELETE FROM scrub_due", "");
}
