// Confines the C toolchain with Landlock: it can read the system's programs and libraries and its
// own files, write in one folder, and make no TCP connection. Any thread may call.
#ifndef KILN_TOOLCHAIN_SANDBOX_H
#define KILN_TOOLCHAIN_SANDBOX_H

#include "server/toolchain/toolchain.h"

enum sandbox_mode { SANDBOX_AUTO, SANDBOX_ON, SANDBOX_OFF };

// Tries out a toolchain that has just been probed, and sets its `is_confined`. It fails if the mode
// is on, and the host or the toolchain won't have it.
bool sandbox_adopt(struct toolchain *toolchain, enum sandbox_mode mode, const struct folder *folder,
                   struct failure *failure);

// Returns a ruleset for `struct command`, which the caller closes, or -1.
int sandbox_open(const struct toolchain *toolchain, const char *scratch, struct failure *failure);

#endif
