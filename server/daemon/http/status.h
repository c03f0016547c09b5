/* HTTP's reason phrases. They come from libhttp-parser, whose header cannot share a file with that
 * of libwebsockets. */
#pragma once

const char *status_text(int status);
