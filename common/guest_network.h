/* What the guest agent and the worker agree on about a transparent connection. */
#pragma once

/* The first byte in each direction of a `proxy` stream that has a `to`. The host sends it to accept
 * the connection, and the guest answers with it once the program is connected. */
#define GUEST_CONNECTED 0
