/* What a worker and the scanner's process say to each other. A request is one byte and the file's
 * descriptor. The answer is one byte, an `enum scan_answer`, and then the first line that the
 * command printed, or what went wrong. */
#pragma once

#define SCANNER_TIMEOUT_MS 120000
#define SCAN_DETAIL_MAX 200

enum scan_answer {
    SCAN_ANSWER_CLEAN = 'c',
    SCAN_ANSWER_INFECTED = 'i',
    SCAN_ANSWER_FAILED = 'f',
};
