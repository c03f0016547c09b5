/* A policy's mistakes, and what it would do with requests: `deskbox policy check` and its route. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Checks a `confirm` list, since only the server knows which names are methods. Its message starts
 * with the field, as in "confirm[2]: ". */
typedef bool policy_confirm_check(const json_t *names, struct error *err);

/* Checks the text of a policy. `requests` is a list of {url, method?}. It and `check_confirm` may
 * be NULL. The report is
 *
 *   {"valid": BOOL,
 *    "problems": [{"severity": "error" or "warning", "line", "field", "message"}],
 *    "verdicts": [{"from", "action", "rule", "inspected", "address"?, "explanation"}]}
 *
 * A valid policy has two verdicts for each request, the browser's and then the shell's. A malformed
 * request is denied, with a `rule` of null. */
json_t *policy_check(const char *text, size_t length, const json_t *requests,
                     policy_confirm_check *check_confirm);
/* Appends the report for a person, with problems as "FILE:LINE: error: FIELD: MESSAGE". */
void policy_check_print(struct buffer *out, const json_t *report, const char *file);
