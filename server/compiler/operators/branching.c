// If, and the optionals that it often tests.
#include "server/compiler/operators/arranging.h"
#include "server/compiler/operators/containers.h"
#include "server/compiler/operators/crossing.h"
#include "server/compiler/operators/definition.h"
#include "server/compiler/operators/lowering.h"

static struct values lower_branch(struct builder *b, const struct call *call, bool is_then) {
    const char *name = is_then ? "then_branch" : "else_branch";
    const struct region *region = graph_attribute(call, name);
    if (region->results.count != call->outputs.count)
        refuse(b->context, "it has %zu outputs, but its %s gives %zu", call->outputs.count, name,
               region->results.count);
    return lower_region(b, region, (struct values){0}, NULL);
}

struct attempt {
    const struct call *call;
    bool is_then;
    struct branch branch;
    const char *fault;
};

static void attempt_branch(void *argument) {
    struct attempt *attempt = argument;
    attempt->branch.results =
        lower_branch(&attempt->branch.builder, attempt->call, attempt->is_then);
}

static struct attempt try_branch(struct builder *b, const struct call *call, bool is_then) {
    struct attempt attempt = {
        call, is_then, {builder_inside(b), {0}, b->program->symbol_count}, NULL};
    attempt.fault = context_catch_refusal(b->context, attempt_branch, &attempt);
    return attempt;
}

// Exporters leave branches that suit other input shapes. Runs that would take one fail, and so the
// other branch needs no region.
static struct values keep_one_branch(struct builder *b, struct value *condition,
                                     const struct attempt *good, const struct attempt *bad) {
    warn(b->context, "a run that takes its %s will fail, since that can't be compiled:\n  %s",
         bad->is_then ? "then_branch" : "else_branch", bad->fault);
    fail_if_any(b, bad->is_then ? condition : unary(b, OP_NOT, condition));
    adopt_nodes(b, good->branch.builder.region);
    return good->branch.results;
}

// What an output is made of, among the tensors that the branches return.
struct makeup {
    enum { MAKEUP_SHARED, MAKEUP_TENSOR, MAKEUP_LIST, MAKEUP_STACK } kind;
    struct value *then;
};

static bool are_lists_of_one_length(const struct container *x, const struct container *y) {
    return !x->stack && !y->stack && x->items.count == y->items.count;
}

// A blank sequence gets a stack of no elements, shaped by the bounds of the other branch's.
static struct value *no_elements_like(struct builder *b, const struct value *stack, int first) {
    struct tuple shape = tuple_replace(stack->shape, 0, size_of(b, 0));
    for (int axis = 1; axis < shape.rank; axis++)
        if (has_symbol_from(shape.at[axis], first))
            shape.at[axis] = size_of(b, 0);
    return broadcast(b, zero(b, stack->dtype), shape);
}

static void add_stacks(struct branch *full, const struct container *x, struct branch *other,
                       const struct container *y) {
    struct context *context = full->builder.context;
    struct value *stack = sequence_stack(&full->builder, x, NULL);
    push(context, &full->results, stack);
    push(context, &other->results,
         sequence_is_blank(y) ? no_elements_like(&other->builder, stack, full->first_symbol)
                              : sequence_stack(&other->builder, y, NULL));
}

// Adds the tensors that make up x and y to the branches' results.
static struct makeup add_tensors(struct branch *then, struct value *x, struct branch *otherwise,
                                 struct value *y) {
    struct context *context = then->builder.context;
    if (!string_equal(kind_text(x), kind_text(y)))
        refuse(context,
               "an output is %s in one branch and %s in the other\n"
               "  decide the condition at compile time, with --bind, --dim or --shape",
               kind_text(x), kind_text(y));
    if (x == y || (x->container && !x->container->is_sequence))
        return (struct makeup){MAKEUP_SHARED, x};
    if (!x->container) {
        push(context, &then->results, x);
        push(context, &otherwise->results, y);
        return (struct makeup){MAKEUP_TENSOR, x};
    }
    if (are_lists_of_one_length(x->container, y->container)) {
        for (size_t i = 0; i < x->container->items.count; i++) {
            push(context, &then->results, x->container->items.at[i]);
            push(context, &otherwise->results, y->container->items.at[i]);
        }
        return (struct makeup){MAKEUP_LIST, x};
    }
    if (sequence_is_blank(x->container))
        add_stacks(otherwise, y->container, then, x->container);
    else
        add_stacks(then, x->container, otherwise, y->container);
    return (struct makeup){MAKEUP_STACK, x};
}

static struct value *made_up(struct builder *b, struct makeup makeup, struct value *const **next) {
    if (makeup.kind == MAKEUP_SHARED)
        return makeup.then;
    if (makeup.kind != MAKEUP_LIST)
        return makeup.kind == MAKEUP_TENSOR ? *(*next)++ : sequence_of_stack(b, *(*next)++);
    struct values items = {0};
    while (items.count < makeup.then->container->items.count)
        push(b->context, &items, *(*next)++);
    return sequence_of_items(b, makeup.then->container->dtype, items);
}

static struct values keep_both_branches(struct builder *b, struct value *condition,
                                        struct branch then, struct branch otherwise) {
    struct values xs = then.results, ys = otherwise.results, outputs = {0};
    then.results = otherwise.results = (struct values){0};
    struct LIST_OF(struct makeup) makeups = {0};
    for (size_t i = 0; i < xs.count; i++)
        push(b->context, &makeups, add_tensors(&then, xs.at[i], &otherwise, ys.at[i]));
    struct value *const *next = join_branches(b, condition, &then, &otherwise).at;
    for_each (makeup, makeups)
        push(b->context, &outputs, made_up(b, makeup, &next));
    return outputs;
}

static struct values decide_at_run_time(struct builder *b, const struct call *call,
                                        struct value *condition) {
    struct attempt then = try_branch(b, call, true), otherwise = try_branch(b, call, false);
    if (then.fault && otherwise.fault)
        unwind(b->context, COMPILER_REFUSED, then.fault);
    if (then.fault)
        return keep_one_branch(b, condition, &otherwise, &then);
    if (otherwise.fault)
        return keep_one_branch(b, condition, &then, &otherwise);
    return keep_both_branches(b, condition, then.branch, otherwise.branch);
}

static struct value *lower_if(struct builder *b, struct call *call) {
    require_class(call, input(call, 0), CLASS_BOOL);
    struct value *condition = as_scalar(b, input(call, 0));
    const struct expr *known = known_element(b, condition, 0);
    call->outputs = known && known->low == known->high ? lower_branch(b, call, known->low != 0)
                                                       : decide_at_run_time(b, call, condition);
    return first_output(call);
}

static bool holds_something(const struct value *x) {
    return x && (!x->container || x->container->is_sequence);
}

static struct value *lower_optional(struct builder *b, struct call *call) {
    return optional_input(call, 0) ? input(call, 0) : empty_optional(b);
}

static struct value *lower_has_element(struct builder *b, struct call *call) {
    return integer(b, DTYPE_BOOL, holds_something(optional_input(call, 0)));
}

static struct value *lower_get_element(struct builder *b, struct call *call) {
    if (!holds_something(input(call, 0)))
        refuse(b->context, "the optional is empty");
    return input(call, 0);
}

const struct definition branching_operators[] = {
    {"If", 1, 1, "then_branch:g! else_branch:g!", lower_if, 0, KEEPS_TYPES | COUNTS_OUTPUTS},
    {"Optional", 15, 1, "type:o", lower_optional, 0, ANY_KIND},
    {"OptionalGetElement", 15, 1, "", lower_get_element, 0, ANY_KIND},
    {"OptionalHasElement", 15, 1, "", lower_has_element, 0, ANY_KIND},
    {0},
};
