// Carries progress, diagnostics and dumps from a running task to the loop, and cancellation back.
#ifndef KILN_JOBS_REPORTER_H
#define KILN_JOBS_REPORTER_H

#include "proto/kiln.pb.h"
#include "server/base/failure.h"
#include "server/base/pool.h"
#include "server/jobs/limits.h"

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
    struct failure failure;     // this and the rest are the task's while it runs
    uint64_t seconds, deadline; // the latter in nanoseconds, or 0 for none
    char *warnings;
    size_t warnings_size;
};

// The rest is for the task's thread.

// Callbacks that send the compiler's reports here. The caller may add `write`.
struct compiler_host reporter_host(struct reporter *reporter, const struct job_limits *limits,
                                   bool dump);
void reporter_progress(struct reporter *reporter, const char *stage, uint64_t done, uint64_t total);

// Gives the task this long from now.
void reporter_start_clock(struct reporter *reporter, uint64_t seconds);

// The first warnings since they were last forgotten, each with a terminator, for a hit to repeat.
// The reporter's owner ends by forgetting them.
struct wire_bytes reporter_warnings(const struct reporter *reporter);
void reporter_forget_warnings(struct reporter *reporter);

// Whether the task should go on: it has not failed, been cancelled or run out of time.
bool reporter_proceed(struct reporter *reporter);
// Records the outcome of one of the compiler's steps, and returns whether the task should go on.
bool reporter_accept(struct reporter *reporter, enum compiler_status status);

#endif
