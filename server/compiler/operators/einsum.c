// Einsum, as diagonals, sums and matrix products of its operands from left to right.
#include "server/compiler/operators/definition.h"

// A label is a letter, numbered in ASCII's order, or an axis of the ellipsis, from its last on.
// Sets of labels are bit masks.
enum { LETTERS = 52, LABELS = 64 };

struct labels {
    int count;
    int at[LABELS];
};

// A tensor with a label on each axis.
struct operand {
    struct value *value;
    struct labels labels;
};

struct equation {
    struct LIST_OF(struct operand) operands;
    struct labels result;
    const struct expr *sizes[LABELS];
};

static uint64_t only(int label) {
    return UINT64_C(1) << label;
}

static uint64_t set_of(struct labels labels) {
    uint64_t set = 0;
    for (int i = 0; i < labels.count; i++)
        set |= only(labels.at[i]);
    return set;
}

// -1 if it is absent.
static int axis_of(struct labels labels, int label) {
    for (int axis = 0; axis < labels.count; axis++)
        if (labels.at[axis] == label)
            return axis;
    return -1;
}

// Appends those of `from` that are in `set` and not yet in `to`.
static struct labels extend(struct labels to, struct labels from, uint64_t set) {
    for (int i = 0; i < from.count; i++)
        if (set & ~set_of(to) & only(from.at[i]))
            to.at[to.count++] = from.at[i];
    return to;
}

static struct labels among(struct labels labels, uint64_t set) {
    return extend((struct labels){0}, labels, set);
}

static struct labels join(struct labels first, struct labels second) {
    return extend(first, second, UINT64_MAX);
}

static struct tuple shape_of(const struct equation *equation, struct labels labels) {
    struct tuple shape = {0};
    for (int i = 0; i < labels.count; i++)
        tuple_push(&shape, equation->sizes[labels.at[i]]);
    return shape;
}

// Reading the equation.

static int letter_label(char letter) {
    if (letter >= 'a' && letter <= 'z')
        return LETTERS / 2 + letter - 'a';
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' : -1;
}

// One term of the equation: its letters, and where among them an ellipsis stands, or -1.
struct subscripts {
    struct labels letters;
    int ellipsis;
};

// Stops at the first character that can't continue the term.
static struct subscripts read_subscripts(const char **text) {
    struct subscripts term = {.ellipsis = -1};
    for (;; ++*text) {
        if (letter_label(**text) >= 0 && term.letters.count < MAX_RANK) {
            term.letters.at[term.letters.count++] = letter_label(**text);
        } else if (term.ellipsis < 0 && strncmp(*text, "...", 3) == 0) {
            term.ellipsis = term.letters.count;
            *text += 2;
        } else if (**text != ' ') {
            return term;
        }
    }
}

static struct labels spell_out(struct subscripts term, int ellipsis_rank) {
    struct labels labels = {0};
    for (int i = 0; i <= term.letters.count; i++) {
        for (int back = ellipsis_rank - 1; i == term.ellipsis && back >= 0; back--)
            labels.at[labels.count++] = LETTERS + back;
        if (i < term.letters.count)
            labels.at[labels.count++] = term.letters.at[i];
    }
    return labels;
}

static _Noreturn void refuse_equation(const struct call *call, const char *fault) {
    struct context *context = call->builder->context;
    refuse(context, "its equation '%s' %s", printable(context, string_attribute(call, "equation")),
           fault);
}

static struct operand read_operand(const struct call *call, size_t index, const char **text) {
    struct value *x = input(call, index);
    require_class(call, x, CLASS_NUMBER);
    struct subscripts term = read_subscripts(text);
    int unnamed = x->shape.rank - term.letters.count;
    if (unnamed < 0 || unnamed > (term.ellipsis < 0 ? 0 : LABELS - LETTERS))
        refuse_equation(call, format(call->builder->context, "doesn't fit the %d axes of input %zu",
                                     x->shape.rank, index));
    return (struct operand){x, spell_out(term, unnamed)};
}

// Without an arrow, the result has the ellipsis and then the letters that appear once, in order.
static struct labels read_result(const struct call *call, const struct equation *equation,
                                 const char *text) {
    uint64_t seen = 0, repeated = 0;
    for_each (operand, equation->operands) {
        for (int axis = 0; axis < operand.labels.count; axis++) {
            repeated |= seen & only(operand.labels.at[axis]);
            seen |= only(operand.labels.at[axis]);
        }
    }
    struct subscripts term = {0};
    for (int letter = 0; letter < LETTERS; letter++)
        if (seen & ~repeated & only(letter))
            term.letters.at[term.letters.count++] = letter;
    if (strncmp(text, "->", 2) == 0) {
        text += 2;
        term = read_subscripts(&text);
    }
    if (*text)
        refuse_equation(call, "is malformed, or has more terms than there are inputs");
    struct labels result = spell_out(term, __builtin_popcountll(seen >> LETTERS));
    if (among(result, seen).count != result.count)
        refuse_equation(call, "has a letter in its result that is repeated, or in no input");
    return result;
}

static struct equation read_equation(const struct call *call) {
    struct equation equation = {0};
    const char *text = string_attribute(call, "equation");
    for (size_t i = 0; i == 0 || i < call->inputs.count; i++) {
        if (i > 0 && *text++ != ',')
            refuse_equation(call, "is malformed, or has fewer terms than there are inputs");
        push(call->builder->context, &equation.operands, read_operand(call, i, &text));
    }
    equation.result = read_result(call, &equation, text);
    return equation;
}

// Computing it.

// Leaves one axis for each label.
static struct operand diagonal(struct builder *b, struct operand x) {
    struct labels distinct = among(x.labels, UINT64_MAX);
    struct tuple shape = {0}, square = {0}, source = {0};
    for (int i = 0; i < distinct.count; i++)
        tuple_push(&shape, x.value->shape.at[axis_of(x.labels, distinct.at[i])]);
    for (int axis = 0; axis < x.labels.count; axis++) {
        int i = axis_of(distinct, x.labels.at[axis]);
        tuple_push(&square, shape.at[i]);
        tuple_push(&source, expr_variable(i, shape.at[i]));
    }
    struct value *checked = expect_shape(b, x.value, square, "an input with a repeated letter");
    return (struct operand){view(b, checked, shape, source), distinct};
}

// The axes of one label broadcast against each other.
static void note_sizes(struct builder *b, struct equation *equation, struct operand x) {
    for (int axis = 0; axis < x.labels.count; axis++) {
        const struct expr **size = &equation->sizes[x.labels.at[axis]];
        struct tuple own = tuple_slice(x.value->shape, axis, axis + 1);
        *size = *size ? broadcast_shapes(b, own, (struct tuple){1, {*size}}).at[0] : own.at[0];
    }
}

static struct operand at_full_size(struct builder *b, const struct equation *equation,
                                   size_t index) {
    struct operand x = equation->operands.at[index];
    return (struct operand){broadcast(b, x.value, shape_of(equation, x.labels)), x.labels};
}

static struct operand sum_all_but(struct builder *b, struct operand x, uint64_t kept) {
    unsigned axes = 0;
    for (int axis = 0; axis < x.labels.count; axis++)
        axes |= kept & only(x.labels.at[axis]) ? 0 : 1U << axis;
    return (struct operand){reduce(b, OP_ADD, x.value, axes, false), among(x.labels, kept)};
}

// Puts the axes in the order of `labels`, with a size of 1 for each that x lacks.
static struct value *arrange(struct builder *b, struct operand x, struct labels labels) {
    int permutation[MAX_RANK] = {0}, next = 0;
    struct tuple shape = {0};
    for (int i = 0; i < labels.count; i++) {
        int axis = axis_of(x.labels, labels.at[i]);
        tuple_push(&shape, axis < 0 ? size_of(b, 1) : x.value->shape.at[axis]);
        if (axis >= 0)
            permutation[next++] = axis;
    }
    return reshape(b, transpose(b, x.value, permutation), shape);
}

static struct value *as_matrices(struct builder *b, const struct equation *equation,
                                 struct operand x, struct labels batch, struct labels rows,
                                 struct labels columns) {
    struct tuple shape = shape_of(equation, batch);
    tuple_push(&shape, shape_count(b->context, shape_of(equation, rows)));
    tuple_push(&shape, shape_count(b->context, shape_of(equation, columns)));
    return reshape(b, arrange(b, x, join(join(batch, rows), columns)), shape);
}

// The product of x and y, summed over the labels that aren't `kept`.
static struct operand combine(struct builder *b, const struct equation *equation, struct operand x,
                              struct operand y, uint64_t kept) {
    uint64_t shared = set_of(x.labels) & set_of(y.labels);
    x = sum_all_but(b, x, kept | shared);
    y = sum_all_but(b, y, kept | shared);
    struct labels batch = among(x.labels, shared & kept), depth = among(x.labels, shared & ~kept);
    struct labels rows = among(x.labels, ~shared), columns = among(y.labels, ~shared);
    struct labels all = join(join(batch, rows), columns);
    if (depth.count == 0)
        return (struct operand){multiply(b, arrange(b, x, all), arrange(b, y, all)), all};
    struct value *left = as_matrices(b, equation, x, batch, rows, depth);
    struct value *right = as_matrices(b, equation, y, batch, depth, columns);
    return (struct operand){reshape(b, matmul(b, left, right), shape_of(equation, all)), all};
}

static struct value *lower_einsum(struct builder *b, struct call *call) {
    struct equation equation = read_equation(call);
    struct operand *operands = equation.operands.at;
    size_t count = equation.operands.count;
    uint64_t *needed_after = NEW_ARRAY(b->context, uint64_t, count);
    for (size_t i = count; i-- > 0;) {
        operands[i] = diagonal(b, operands[i]);
        note_sizes(b, &equation, operands[i]);
        needed_after[i] = i + 1 < count ? needed_after[i + 1] | set_of(operands[i + 1].labels)
                                        : set_of(equation.result);
    }
    struct operand product = sum_all_but(b, at_full_size(b, &equation, 0), needed_after[0]);
    for (size_t i = 1; i < count; i++)
        product = combine(b, &equation, product, at_full_size(b, &equation, i), needed_after[i]);
    return arrange(b, product, equation.result);
}

const struct definition einsum_operators[] = {
    {"Einsum", 12, VARIADIC, "equation:s!", lower_einsum},
    {0},
};
