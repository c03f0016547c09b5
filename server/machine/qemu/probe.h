/* Whether an accelerator really runs guests. On some hosts, most of them VMs themselves, /dev/kvm
 * opens and QEMU accepts it, yet the guest's instructions are emulated so slowly that Linux never
 * boots. So the probe boots a tiny guest that must finish some work within a little processor time.
 */
#pragma once

#include "server/protocol/isolation.h"

/* ERROR_UNSUPPORTED means that the accelerator does not work. ERROR_TIMEOUT means that the host was
 * too busy to tell. */
bool probe_boot(enum isolation level, struct error *err);
/* probe_boot() for KVM, after a look at /dev/kvm. A success is kept until the host reboots. */
bool probe_kvm(struct error *err);
/* Makes the next probe_kvm() boot again. */
void probe_forget(void);
