// How much work a step is, and so how many threads it can repay.
#ifndef KILN_COMPILER_WORK_H
#define KILN_COMPILER_WORK_H

#include "server/compiler/loops/schedule.h"

// Into how many pieces a step's work can be cut, each of them worth waking a thread for. Null if
// there are never two.
const struct expr *step_grains(struct context *context, const struct step *step);

#endif
