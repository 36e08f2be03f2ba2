// What the kernel generators build with.
//
// A generator opens loops and asks for elements; the emitter follows the index through the fused
// producers, down to loads. To work on vectors, a generator adds a `lane` variable to one
// coordinate. What doesn't depend on it stays scalar, and what has no vector form is done a lane at
// a time, so any graph can be fused into any kernel.
#ifndef KILN_COMPILER_EMITTER_H
#define KILN_COMPILER_EMITTER_H

#include "server/compiler/analyses/outlines.h"
#include "server/compiler/loops/kernel.h"

enum { LANE_VARIABLE = INT32_MAX, MAX_STRIP_VECTORS = 8, MAX_LANES = 16 };

// Fewer elements than this are quicker one by one than as a part of a vector.
enum { MIN_MASKED_LANES = 3 };

struct exprs LIST_OF(const struct expr *);

// An element that is already in a local.
struct known {
    const struct value *value;
    struct tuple index;
    const struct code *code;
};

struct knowns LIST_OF(struct known);

struct emitter {
    struct context *context;
    struct graph *graph;
    const struct target *target;
    const size_t *use_counts; // by value
    struct kernel *kernel;
    struct block *block; // where statements go
    int local_count;
    struct knowns known;

    const struct outline *outline;
    struct value *root;             // the outline's
    const struct node *anchor;      // likewise
    struct box box;                 // what to compute of the anchor, or without one of the root
    const struct code *anchor_code; // the anchor's element, while its epilogue is emitted

    int lanes;                 // of the vectors being built
    const struct expr *active; // how many of them hold elements
    struct exprs *accesses;    // if not null, collects every offset and test
};

// Statements and scopes.

struct scope {
    struct block *block;
    size_t known_count;
};

struct scope scope_begin(const struct emitter *e);
// Closes every loop and branch that has been opened since.
void scope_end(struct emitter *e, struct scope scope);
struct statement *emit(struct emitter *e, struct statement statement);
const struct expr *fresh_variable(struct emitter *e, const char *name, const struct expr *extent);
const struct expr *open_loop(struct emitter *e, const char *name, const struct expr *extent);
// A loop over a part of the positions below `extent`.
const struct expr *open_range(struct emitter *e, const char *name, const struct expr *start,
                              const struct expr *end, const struct expr *extent);
// The kernel's outermost loop. Returns the task's index in `shape`.
struct tuple open_tasks(struct emitter *e, struct tuple shape);
// The same for a generator: in a stage, which is within a task, they are plain loops.
struct tuple open_outer_loops(struct emitter *e, struct tuple shape);
// These two return null, and open nothing, for a condition that is null or certain.
struct statement *open_if(struct emitter *e, const struct code *condition);
struct statement *open_if_nonnegative(struct emitter *e, const struct expr *test);
// Ends the scope that held the branch, and opens its other arm.
void open_else(struct emitter *e, struct scope scope, struct statement *branch);
// Computes an index once, which is below `extent`. The simplifier no longer sees into it.
const struct expr *bind_index(struct emitter *e, const char *name, const struct expr *index,
                              const struct expr *extent);
const struct expr *bind_code(struct emitter *e, const char *name, const struct code *code,
                             const struct expr *extent);
// Returns code that is cheap to repeat.
const struct code *bind_local(struct emitter *e, const struct code *code);
// A mutable local. Null `initial` is zero.
const struct code *declare(struct emitter *e, const char *name, enum dtype dtype, int lanes,
                           const struct code *initial);
void assign(struct emitter *e, const struct code *local, const struct code *code);
// A local that starts as the operation's identity, and `total = operation(term, total)`.
const struct code *declare_total(struct emitter *e, enum operation operation, enum dtype dtype,
                                 int lanes);
void accumulate(struct emitter *e, enum operation operation, const struct code *total,
                const struct code *term);
// Adds x * y to the total. If `group` isn't 0 they are narrow integers, as for CODE_DOT.
void accumulate_product(struct emitter *e, int group, const struct code *total,
                        const struct code *x, const struct code *y);

// Code.

const struct code *code_new(struct emitter *e, struct code code);
const struct code *code_number(struct emitter *e, enum dtype dtype, union scalar number);
const struct code *code_index(struct emitter *e, const struct expr *index);
// Whether each of the expressions is at least 0; null if that is certain.
const struct code *code_test(struct emitter *e, struct exprs tests);
const struct code *code_splat(struct emitter *e, const struct code *code, int lanes);
// `code` is a local, or a scalar.
const struct code *code_lane(struct emitter *e, const struct code *code, const struct expr *lane);
const struct code *code_apply(struct emitter *e, enum operation operation, enum dtype dtype,
                              const struct code *const *operands);
const struct code *code_binary(struct emitter *e, enum operation operation, const struct code *x,
                               const struct code *y);

// Shuffles.

// See CODE_SHUFFLE.
const struct code *code_shuffle(struct emitter *e, const struct code *x, const struct code *y,
                                const int *from);
// The same from any number of vectors, which are locals.
const struct code *pick_lanes(struct emitter *e, const struct code *const *vectors, int count,
                              const int *from);
// Exchanges rows and lanes, of which there are equally many. The rows are locals.
void transpose_vectors(struct emitter *e, const struct code **rows);
// A load whose lanes lie at fixed distances in a few short runs. Null for any other.
const struct code *load_and_shuffle(struct emitter *e, struct value *buffer,
                                    const struct expr *offset);

// Elements.

// Starts work on a vector with `active` elements from `start` on, and returns their coordinate.
const struct expr *use_vector(struct emitter *e, int lanes, const struct expr *start,
                              const struct expr *active);
const struct code *emit_element(struct emitter *e, struct value *value, struct tuple index);
const struct code *emit_load(struct emitter *e, struct value *buffer, const struct expr *offset);
// `group` neighbouring elements as one int32. For a vector, the lanes' groups lie side by side.
const struct code *emit_words(struct emitter *e, struct value *buffer, const struct expr *offset,
                              int group);
void emit_store(struct emitter *e, struct value *buffer, const struct expr *offset,
                const struct code *code);
// The index into the data that a gather's or scatter's index inputs give, checked. Its rank is -1
// if an index that must be read differs between the lanes.
struct tuple emit_indices(struct emitter *e, const struct node *node, size_t first,
                          struct tuple index);
// The root's element, computed rather than loaded.
const struct code *emit_root(struct emitter *e, struct tuple index);
// Given the anchor's element at `index`, emits the epilogue and stores the root. Without an anchor,
// `code` is null and the index is the root's.
void emit_result(struct emitter *e, struct tuple index, const struct code *code);

// Strips: an axis cut into runs of a few vectors, of which only the last may be short.

struct strips {
    const struct expr *extent;
    int lanes, vectors;
};

struct strip {
    const struct expr *number;
    int lanes, count;
    const struct expr *start[MAX_STRIP_VECTORS], *active[MAX_STRIP_VECTORS];
};

typedef void strip_body(struct emitter *e, const struct strip *strip, const void *argument);

const struct expr *strip_count(struct strips strips);
// Emits `body` for the strip with this number: once for a full strip, once for a short one. A
// vector past the first may have no active lanes, but only if the extent isn't constant.
void emit_strip(struct emitter *e, struct strips strips, const struct expr *number,
                strip_body *body, const void *argument);

// Sums. On a target without vector types, a vector of them is an array, and work on it is a loop
// that the C compiler can vectorize.

struct lanes {
    const struct expr *position; // along the axis
    const struct expr *lane;     // the loop's counter, if there is a loop
};

// As use_vector, until the scope ends.
struct lanes open_lanes(struct emitter *e, int lanes, const struct expr *start,
                        const struct expr *active);
const struct code *declare_sums(struct emitter *e, enum operation operation, enum dtype dtype,
                                int lanes);
// Those of the sums that are being worked on.
const struct code *sums_in(struct emitter *e, const struct code *sums, struct lanes lanes);

// Nests: loops over a box.

// A few vectors, or scalars, of neighbouring elements.
struct batch {
    int count;
    struct tuple index[MAX_STRIP_VECTORS];
    const struct expr *active[MAX_STRIP_VECTORS];
};

struct nest {
    struct box box;
    const uint8_t *order; // of the loops, outermost first; null for row-major
    int lanes, vectors;
    bool makes_tasks;
    void (*body)(struct emitter *e, const struct batch *batch, const void *argument);
    const void *argument;
};

void emit_nest(struct emitter *e, const struct nest *nest);
// Emits the body once, for scalars and into nothing, to see how it steps through memory. Returns
// its offsets and tests, in the variables that it puts in `index`.
struct exprs probe_nest(struct emitter *e, const struct nest *nest, struct tuple *index);
// Returns the index of the batch's vector i, and makes it the one being worked on.
struct tuple use_batch(struct emitter *e, const struct batch *batch, int i);

// The generators. Each builds the loops of e->root around e->anchor, over e->box.

void generate_map(struct emitter *e);
// For a map with this nest. Returns false, having emitted nothing, unless it pays.
bool generate_transpose(struct emitter *e, const struct nest *nest);
void generate_concat(struct emitter *e);
void generate_scatter(struct emitter *e);
void generate_routine(struct emitter *e);
void generate_reduce(struct emitter *e);
void generate_scan(struct emitter *e);
void generate_product(struct emitter *e);
void generate_window(struct emitter *e);
void generate_transform(struct emitter *e);

#endif
