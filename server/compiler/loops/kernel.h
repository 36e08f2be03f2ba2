// The loop IR: a kernel is a function of loops, loads and stores, over scalars and vectors.
//
// Every generator builds this, and only the printer turns it into C. Indices are the same
// expressions as everywhere else; their variables are the kernel's loop counters and bound indices.
#ifndef KILN_COMPILER_KERNEL_H
#define KILN_COMPILER_KERNEL_H

#include "server/compiler/ir/graph.h"

struct local {
    const char *name;
    enum dtype dtype;
    int lanes;
    bool is_mutable, is_used;
    bool is_array; // its lanes are used one at a time, although its type may have vectors
    bool is_total; // of a sum or a product
};

enum code_kind {
    CODE_NUMBER,
    CODE_INDEX, // `index` as an int64
    CODE_TEST,  // whether `index` is at least 0
    CODE_LOCAL,
    CODE_LANE, // lane `index` of a local
    // From `buffer` at `index`; a vector reads `active` elements, and is 0 past them. As int32, it
    // may read narrower elements: all that fit, or with a `group` of 2 two int8, each as an int16.
    CODE_LOAD,
    CODE_SPLAT,   // the operand in every lane
    CODE_SHUFFLE, // in each lane i, lane `from[i]` of the two operands side by side
    CODE_APPLY,
    // On vectors of int32: operand 0, plus the products of the `group` numbers in each lane of the
    // other two. One or two are int16. Four are bytes: unsigned in operand 1, and signed in 2.
    CODE_DOT,
};

// An expression without effects.
struct code {
    enum code_kind kind;
    enum dtype dtype;
    int lanes;
    size_t size; // its nodes, as a tree
    union scalar number;
    const struct expr *index, *active;
    struct local *local;
    struct value *buffer;
    enum operation operation;
    int group;
    const int *from;
    const struct code *operands[MAX_OPERANDS];
};

struct block LIST_OF(struct statement *);

enum statement_kind {
    STATEMENT_DECLARE,  // `local`, as `code` or else zero
    STATEMENT_ASSIGN,   // `code` to `local`, or to its lane `index`
    STATEMENT_BIND,     // `code` to the index variable `variable`
    STATEMENT_STORE,    // `code` to `buffer` at `index`; a vector writes `active` elements
    STATEMENT_PREFETCH, // the element that `code` would load, which may lie past the buffer
    STATEMENT_BARRIER,  // keeps the C compiler from moving loads across it
    STATEMENT_FOR, // `variable` from `index` to below `end`; with no end, over the kernel's tasks
    STATEMENT_IF,
    STATEMENT_CHECK,   // fails the run with KILN_RUN_BAD_INDEX unless 0 <= code < `end`
    STATEMENT_ROUTINE, // calls the routine of `node`
};

struct statement {
    enum statement_kind kind;
    const struct code *code;
    struct local *local;
    struct value *buffer;
    const struct expr *index, *active, *end;
    int variable;
    const struct node *node;
    struct block body, otherwise;
};

// Tasks are numbered from 0 and write different elements, so any ranges of them may run at once.
struct kernel {
    struct block body;
    const struct expr *tasks;
    struct strings variables; // their names, by id

    // Set by kernel_finish: its parameters, in the order of their first use.
    struct values inputs, outputs;
    struct LIST_OF(const struct expr *) symbols;
    bool can_fail;
};

// Drops empty loops and unused declarations, and lists the parameters.
void kernel_finish(struct context *context, struct kernel *kernel);
// Reports a defect unless every name is used in its scope, and types and lanes agree.
void kernel_verify(struct context *context, const struct kernel *kernel);

// Whether the printer can write `operation` on whole vectors. `from` is the last operand's type,
// and `to` the result's.
bool has_vector_form(enum operation operation, enum dtype from, enum dtype to);

#endif
