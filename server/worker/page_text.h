/* Records the text that a screenshot showed of a web page, so that a search finds it. The page is
 * read just after the picture has gone, and the next input waits for that, briefly. */
#pragma once

#include "server/worker/worker.h"

struct page_text *page_text_new(struct worker *worker);

/* Call it right after a screenshot's event is recorded. */
void page_text_note_screenshot(struct page_text *page_text);
/* Whether whatever would change the page should wait. calls_wake() follows when that is over. */
bool page_text_is_reading(const struct page_text *page_text);
