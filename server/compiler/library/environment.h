// Evaluates the relation and the tensor expression of one call, with the builder.
//
// In a statement, axis i of every tensor is the i-th index in scope, and has the size 1 if the
// tensor doesn't depend on it. So index notation comes down to views and broadcasting maps.
#ifndef KILN_COMPILER_ENVIRONMENT_H
#define KILN_COMPILER_ENVIRONMENT_H

#include "server/compiler/library/library.h"

enum binding_kind { BOUND_TYPE, BOUND_SIZE, BOUND_GROUP, BOUND_TENSOR };

// What a name stands for. An output's type, and a group's sizes, become known by degrees.
struct binding {
    const char *name;
    enum binding_kind kind;
    enum dtype dtype;   // of a type or a tensor
    struct tuple sizes; // a size alone, a group's or a tensor's; of indices, their extents
    bool has_sizes;     // a group without them has their number
    bool is_index;
    int axis;            // of an index, or of the first in a group
    struct value *value; // a tensor's elements, once there are any
    bool is_omitted, is_weak;
    struct binding *outer;
};

struct environment {
    struct builder *b;
    struct context *context;
    const struct function *function;
    const struct attributes *attributes;
    struct binding *bindings; // the latest first
    struct tuple extents;     // of the indices in scope
    enum dtype real;          // in which numbers that meet no tensor are computed
    struct site site;         // of what is being evaluated
    const struct clause *clause;

    // All of these are at least 0: the facts wherever the value at hand is chosen, and the axioms,
    // which describe unknowns, everywhere.
    struct sizes facts, axioms;
    int unknown_count;
    unsigned strided;       // the indices along which the reduction at hand reads with gaps
    struct table *elements; // what the statement has read so far
};

// What an expression gives at each index in scope.
struct datum {
    // DTYPE_STRING for a string. The tensor is of a native type that holds this one.
    enum dtype dtype;
    bool is_weak; // no tensor decides its type, so it takes that of the one it meets
    // An integer's value; for a truth, a number that is at least 0 just where it holds. If there is
    // a tensor too, this has unknowns in place of what depends on data, and serves proofs alone.
    const struct expr *size;
    struct value *tensor;
    const char *string;
};

// Names: environment.c.

// Null if the name is not bound.
struct binding *find_binding(const struct environment *e, const char *name);
struct binding *add_binding(struct environment *e, struct binding binding);
// Whether it is an attribute of the function, given or not.
bool names_attribute(const struct environment *e, const char *name);
// Refuses one that has no value.
const struct attribute *given_attribute(const struct environment *e, const char *name);
// An element type, a symbol for one, or an attribute that holds its number; or else DTYPE_NONE.
enum dtype type_named(const struct environment *e, const char *name);
// Until blame_end, messages end with the place that is being evaluated.
void blame_site(const struct environment *e, struct blame *blame);

// The same with the clause, the values in it and its author's message.
void blame_clause(struct environment *e, struct blame *blame, const struct clause *clause);

// Values: datum.c.

// Whether arithmetic on data still keeps track of such a size.
static inline bool is_followed(const struct expr *size) {
    return size->size <= 64;
}

bool size_fits(const struct expr *size, enum dtype dtype);

struct datum exact_number(const struct expr *size);
struct datum exact_truth(const struct expr *size);
// Stands in proofs for an integer that is read from a tensor.
const struct expr *new_unknown(struct environment *e, int64_t low, int64_t high);
// An integer or a truth gets a new unknown. A narrow type is widened.
struct datum tensor_datum(struct environment *e, struct value *tensor, enum dtype dtype,
                          bool is_weak);
// A truth counts as 0 or 1, and a number as true unless it is 0.
struct datum as_number(struct environment *e, struct datum x);
struct datum as_truth(struct environment *e, struct datum x);
// What is at least 0 just where `size` is not.
const struct expr *opposite(const struct expr *size);
// What is at least 0 just where the two are equal.
const struct expr *sameness(const struct expr *x, const struct expr *y);
// The shape with the extent of each index that `index` mentions, and otherwise 1.
struct tuple shape_over(const struct environment *e, struct tuple index);
// Its elements in the native type that holds `dtype`. They will meet a tensor shaped as `partner`.
struct value *datum_tensor(struct environment *e, struct datum x, enum dtype dtype,
                           struct tuple partner);
struct tuple datum_shape(const struct environment *e, struct datum x);
// The type in which two numbers meet, as a datum without a value.
struct datum common_type(struct environment *e, struct datum x, struct datum y);
struct datum convert_datum(struct environment *e, struct datum x, enum dtype dtype);
struct datum choose_datum(struct environment *e, struct datum condition, struct datum then,
                          struct datum otherwise);

// Operators and functions, by their spelling: calculate.c. They refuse a name that is neither.

struct datum apply_unary(struct environment *e, const char *name, struct datum x);
struct datum apply_binary(struct environment *e, const char *name, struct datum x, struct datum y);

// Expressions: expression.c.

struct datum evaluate_expression(struct environment *e, const struct syntax *syntax);
// For an integer that doesn't depend on data.
const struct expr *evaluate_size(struct environment *e, const struct syntax *syntax);
// A number, or a list of them that is written out or is an attribute.
struct integers evaluate_integers(struct environment *e, const struct syntax *syntax);

// Elements of tensors and lists: access.c.

struct datum evaluate_element(struct environment *e, const struct syntax *syntax);
// The extents that an index or a group has from its uses as a subscript in `syntax`. Returns false
// if there is no such use.
bool infer_extents(struct environment *e, const struct syntax *index, const struct syntax *syntax,
                   struct tuple *extents);

// Indices and reductions: statement.c and contraction.c.

struct datum evaluate_reduction(struct environment *e, const struct syntax *syntax);
// Binds the assignment's name to its value.
void evaluate_assignment(struct environment *e, const struct assignment *assignment);
// The sum of x * y over the axes from `rank` on, if a matrix product is the way to compute it; or
// else null. Both have an axis for each index in scope.
struct value *sum_of_products(struct environment *e, struct value *x, struct value *y, int rank);

// Relations: relation.c.

// Binds the relation's symbols and what it says of the outputs, and refuses what violates it.
// With `is_final`, every tensor is known, and so every clause must be decided.
void solve_relation(struct environment *e, bool is_final);

#endif
