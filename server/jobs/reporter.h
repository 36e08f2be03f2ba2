// Carries progress, diagnostics and dumps from a running task to the loop, and cancellation back.
#ifndef KILN_JOBS_REPORTER_H
#define KILN_JOBS_REPORTER_H

#include "proto/kiln.pb.h"
#include "server/compiler/compiler.h"
#include "server/jobs/failure.h"
#include "server/jobs/pool.h"

#include <stdatomic.h>

// A message for clients, in one allocation with its text.
struct note {
    struct task task;
    struct reporter *reporter;
    STAILQ_ENTRY(note) link; // for whoever keeps it
    kiln_v1_CompileResponse message;
    uint8_t text[];
};

STAILQ_HEAD(note_list, note);

void notes_free(struct note_list *notes);

// A task's notes arrive before the task is done, so a reporter need not outlive it.
struct reporter {
    struct mailbox *mailbox;
    void (*receive)(struct reporter *reporter, struct note *note); // on the loop; owns the note
    atomic_bool cancelled;                                         // set by the loop
    struct failure failure;                                        // the task's while it runs
};

// The rest is for the task's thread.

// Callbacks that send the compiler's reports here. The caller may add `write`.
struct compiler_host reporter_host(struct reporter *reporter, size_t memory_limit, bool dump);
void reporter_progress(struct reporter *reporter, const char *stage, uint64_t done, uint64_t total);

// Whether the task should go on: it has neither failed nor been cancelled.
bool reporter_proceed(struct reporter *reporter);
// Records the outcome of one of the compiler's steps, and returns whether the task should go on.
bool reporter_accept(struct reporter *reporter, enum compiler_status status);

#endif
