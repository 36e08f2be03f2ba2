// Sequences and optionals, which exist only while operators are lowered.
//
// A sequence is a list of tensors, or else a stack: one tensor whose first axis numbers elements of
// one shape. Only a stack's length may be a symbol. An optional that holds something is that thing.
#ifndef KILN_COMPILER_CONTAINERS_H
#define KILN_COMPILER_CONTAINERS_H

#include "server/compiler/primitives/builder.h"

struct container {
    bool is_sequence; // or else an empty optional
    enum dtype dtype;
    struct values items; // of a list
    struct value *stack; // null for a list
};

struct value *sequence_of_items(struct builder *b, enum dtype dtype, struct values items);
struct value *sequence_of_stack(struct builder *b, struct value *stack);
// The same for what a loop has collected, with a warning if its elements' shape was measured, by a
// symbol from `first_symbol` on: a run fails unless they all agree.
struct value *sequence_of_iterations(struct builder *b, struct value *stack, int first_symbol);
struct value *empty_optional(struct builder *b);

// As in "a sequence".
const char *kind_text(const struct value *x);
// These refuse a value of another kind.
const struct container *as_sequence(struct builder *b, const struct value *x, const char *what);
struct value *as_tensor(struct builder *b, struct value *x, const char *what);

const struct expr *sequence_length(struct builder *b, const struct container *sequence);
// Whether it is a list without items, and so says nothing of its elements' shape.
bool sequence_is_blank(const struct container *sequence);
// The sequence as a stack, for which its elements must have one shape. A blank one takes the shape
// of the elements of the stack `like`.
struct value *sequence_stack(struct builder *b, const struct container *sequence,
                             const struct value *like);

#endif
