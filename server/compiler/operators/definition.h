// What an operator is: a row in a table, and a function that builds it from primitives.
#ifndef KILN_COMPILER_DEFINITION_H
#define KILN_COMPILER_DEFINITION_H

#include "server/compiler/base/text.h"
#include "server/compiler/primitives/builder.h"

// One use of an operator, being lowered.
struct call {
    struct builder *builder;
    const struct node *node;
    int version; // the definition's `since`. The model's own opset isn't in the graph hash.
    int variant;
    struct values inputs; // primitive values; null where omitted
    struct values outputs;
};

enum { VARIADIC = INT32_MAX };

enum definition_flags {
    // By default, inputs of float types narrower than float arrive as float, and float outputs go
    // back to the type of the first such input. This passes them as they are.
    KEEPS_TYPES = 1,
    // Inputs may be sequences or empty optionals; see operators/containers.h.
    TAKES_CONTAINERS = 2,
    ANY_KIND = KEEPS_TYPES | TAKES_CONTAINERS,
    // The number of outputs counts, even if the last ones are omitted. Otherwise those are dropped.
    COUNTS_OUTPUTS = 4,
};

// A row holds from its opset up to the next row's. A new row is needed only where the meaning of a
// valid model changes, or an attribute comes or goes.
struct definition {
    const char *type;
    int since;
    int max_inputs;
    // Separated by spaces, each as `name:kind`. Kinds are f, i, s, t (tensor) and g (graph), and F,
    // I and S for lists, and o for any other. Then `!` makes it required, `=value` gives a default,
    // and on a list of integers `=value*` says that a list of only that value is the same as none.
    const char *attributes;
    // Returns output 0, and gives any others to set_output.
    struct value *(*lower)(struct builder *b, struct call *call);
    int variant; // tells apart the operators that share a function
    unsigned flags;
    const struct function *function; // if it is a user's; see library/library.h
};

// The rows of one file, ending with one that is all zero.
struct family {
    const char *domain;
    const struct definition *definitions;
};

// Null past the last.
const struct family *family_at(size_t index);

// Gives the node a definition, checks its attributes, fills in their defaults and sorts them.
void adopt_definition(struct context *context, struct node *node,
                      const struct definition *definition);
// The same with the built-in definition, for a node that a pass has made.
void resolve_operator(struct context *context, struct node *node);
void check_attribute_kind(struct context *context, const struct attribute *attribute,
                          enum attribute_kind kind);
// The value of a resolved Constant node; null for any other.
struct value *constant_operator_value(struct graph *graph, const struct node *node);

// Inputs and outputs.

// Refuses if it is omitted.
struct value *input(const struct call *call, size_t index);
struct value *optional_input(const struct call *call, size_t index);
// Ignores an output that the node doesn't have.
void set_output(struct call *call, size_t index, struct value *value);
// What a definition returns once it has set every output.
struct value *first_output(const struct call *call);
void require_class(const struct call *call, const struct value *x, enum dtype_class classes);
void require_rank(const struct call *call, const struct value *x, int least, int most,
                  const char *what);

// Inputs that decide shapes. These refuse one that depends on data, and suggest --bind.
struct sizes LIST_OF(const struct expr *);
struct sizes input_sizes(const struct call *call, size_t index);
// The same as a shape, in which no size may be negative.
struct tuple input_shape(const struct call *call, size_t index);
// As input_shape, but refuses sizes whose products could overflow.
struct tuple input_extents(struct builder *b, const struct call *call, size_t index);
// An input that holds one size of at least `least`.
const struct expr *size_input(struct builder *b, const struct call *call, size_t index,
                              int64_t least);
struct integers input_integers(const struct call *call, size_t index);
struct reals LIST_OF(double);
struct reals input_reals(const struct call *call, size_t index);
// Many lists were attributes before they became inputs. Null if the node has neither.
const struct integers *integers_from(const struct call *call, const char *attribute, size_t index);
// Empty if the node has neither.
struct sizes sizes_from(const struct call *call, const char *attribute, size_t index);

// Attributes. One that is read must be present or have a default, but for lists, which are empty.
bool has_attribute(const struct call *call, const char *name);
int64_t int_attribute(const struct call *call, const char *name);
// Whether it is present, and not 0.
bool flag_attribute(const struct call *call, const char *name);
// Refuses one outside these inclusive bounds.
int64_t bounded_attribute(const struct call *call, const char *name, int64_t least, int64_t most);
double float_attribute(const struct call *call, const char *name);
const char *string_attribute(const struct call *call, const char *name);
struct integers ints_attribute(const struct call *call, const char *name);
struct floats floats_attribute(const struct call *call, const char *name);
struct strings strings_attribute(const struct call *call, const char *name);
struct value *tensor_attribute(const struct call *call, const char *name);
const struct region *graph_attribute(const struct call *call, const char *name);
// The position of a string attribute's value among `choices`, which are separated by spaces.
int choice_attribute(const struct call *call, const char *name, const char *choices);

// Axes count from the back when negative.
int checked_axis(const struct call *call, int64_t axis, int rank);
unsigned checked_axes(const struct call *call, struct integers axes, int rank);
// Distinct axes in the order given, none of them negative. Null stands for all.
struct integers listed_axes(const struct call *call, const struct integers *axes, int rank);
// The mask of the axes from `start` to below `end`.
unsigned axis_range(int start, int end);

#endif
