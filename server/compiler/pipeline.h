// The steps that compiler.c runs.
#ifndef KILN_COMPILER_PIPELINE_H
#define KILN_COMPILER_PIPELINE_H

#include "server/compiler/ir/program.h"

// Checks the options, and sets the program's.
void parse_options(struct program *program, const struct compiler_option *given, size_t count,
                   struct compiler_settings *settings);

struct pass {
    const char *name;
    void (*run)(struct program *program);
    unsigned needs, preserves; // sets of analyses
    bool finds_obstacles;      // and so runs although there are some already
};

// The passes may leave obstacles in the program, in place of their results. If it has a report,
// they stop once that is complete.
void run_passes(struct program *program, const struct pass *passes, size_t count);
// From the files to the graph hash. These passes don't look at the options.
void run_front_passes(struct program *program);
// From there to a schedule that is ready to print.
void run_back_passes(struct program *program);

// Tells the host of a stage, and gives it the chance to cancel.
void announce_stage(struct context *context, const char *name);

#endif
