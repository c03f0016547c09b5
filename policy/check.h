/* `deskbox policy check`: a policy file's mistakes, and what it would do with a request. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Checks the text of a policy file. `url` may be NULL; `method` is then unused, and NULL means GET.
 * The report is
 *
 *   {"valid": BOOL,
 *    "problems": [{"severity": "error" or "warning", "line", "field", "message"}],
 *    "verdicts": [{"from": "browser" or "shell", "action", "rule", "inspected", "explanation"}]}
 *
 * Only a malformed `url` or `method` makes it fail. */
json_t *policy_check(const char *text, size_t length, const char *method, const char *url,
                     struct error *err);
/* Appends the report for a person, with problems as "FILE:LINE: error: FIELD: MESSAGE". */
void policy_check_print(struct buffer *out, const json_t *report, const char *file);
