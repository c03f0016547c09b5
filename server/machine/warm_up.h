/* The one conversation that a template's guest has before it is saved. */
#pragma once

#include "common/error.h"

/* Waits for the desktop to paint and come to rest, then parks the guest. `link` stays open. */
bool warm_up(int link, const char *ca_pem, struct error *err);
