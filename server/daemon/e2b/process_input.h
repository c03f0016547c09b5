/* Input to a command: SendInput and StreamInput. Each message is a call of `process`, and so passes
 * the gate. It is answered, or the next one is read, once the command's pipe has taken it. */
#pragma once

#include "server/daemon/http/route.h"

void process_send_input(void *e2b, struct request *request);
void process_stream_input(void *e2b, struct request *request);
