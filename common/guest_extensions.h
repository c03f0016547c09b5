/* What the host and the guest agree on about browser extensions. */
#pragma once

#define EXTENSION_SCHEME "chrome-extension://"
/* An id has this many letters from a to p. */
#define EXTENSION_ID_LENGTH 32
/* Where the guest keeps their packages, as ID.crx. */
#define EXTENSIONS_FOLDER "/var/lib/deskbox/extensions"
/* The guest's port for the CDP socket that an extension opens. */
#define EXTENSION_CDP_PORT 3129
