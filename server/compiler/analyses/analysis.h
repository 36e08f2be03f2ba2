// What an analysis is, and the cache of their results.
//
// Passes and other analyses read its typed result, through the analysis's own header. People read
// its view, which is a group of columns in a report; see report.h.
#ifndef KILN_COMPILER_ANALYSIS_H
#define KILN_COMPILER_ANALYSIS_H

#include "server/compiler/ir/program.h"

struct report;

// Lists of columns end with one that is all zero. See report.h for the tables.
struct column {
    const char *table, *name;
    enum compiler_type type;
    const char *description;
};

struct analysis {
    const char *name;
    unsigned needs; // the only analyses whose results it may read
    // The pass after which its view is taken. Those that it needs can't name a later one.
    const char *after;
    // Its result speaks of the program as it was then, and so no pass outdates it. Any other result
    // is computed on demand, and kept until a pass that doesn't preserve it has run.
    bool is_lasting;

    const void *(*compute)(struct program *program); // null if it is only a view
    // For one that some pass preserves: whether the kept result still says what a fresh one does.
    bool (*agrees)(const void *kept, const void *fresh);

    const struct column *columns; // null if it has no view
    void (*describe)(struct program *program, struct report *report);
};

enum {
#define ANALYSIS(NAME, name) NAME##_ANALYSIS_INDEX,
#include "server/compiler/analyses/table.h"
#undef ANALYSIS
    ANALYSIS_COUNT
};

enum {
#define ANALYSIS(NAME, name) NAME##_ANALYSIS = 1 << NAME##_ANALYSIS_INDEX,
#include "server/compiler/analyses/table.h"
#undef ANALYSIS
};

#define ANALYSIS(NAME, name) extern const struct analysis name##_analysis;
#include "server/compiler/analyses/table.h"
#undef ANALYSIS

// By position in the table.
const struct analysis *analysis_at(int index);

// The result of one analysis, given by its bit.
const void *analysis_result(struct program *program, unsigned analysis);

// The rest is for the pass manager, and takes sets of analyses.

// Has the lasting ones among these, and among all that they need, computed when their time comes.
void analysis_foresee(struct program *program, unsigned analyses);
void analysis_compute(struct program *program, unsigned analyses);
// Drops the results that the pass has outdated, and computes the lasting ones that are now due.
void analysis_end_pass(struct program *program, const char *pass, unsigned preserved);
// Computes kept results afresh, and reports a defect of the last pass if one differs.
void analysis_recheck(struct program *program, unsigned analyses);

#endif
