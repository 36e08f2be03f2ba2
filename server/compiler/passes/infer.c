// The passes `infer`, `simplify` and `lower`, which all come down to lowering.
//
// An operator has one definition, over the primitives, and no separate rule for its type. Inference
// lowers the graph into a region that only analyses read, and reads off the types and the
// constants.
#include "server/compiler/base/table.h"
#include "server/compiler/base/text.h"
#include "server/compiler/operators/lowering.h"
#include "server/compiler/passes/obstacles.h"
#include "server/compiler/passes/passes.h"

// A bound under which the tensors of real models stay far from any limit.
enum { TRIAL_BOUND = 1024 };

struct result {
    struct builder *builder;
    const struct declaration *declaration;
    struct value *value;
};

static void lower_result(void *argument) {
    const struct result *result = argument;
    struct context *context = result->builder->context;
    enum dtype declared = result->declaration->dtype;
    struct blame blame;
    blame_phrase(context, &blame,
                 format(context, "output '%s'", printable(context, result->declaration->name)));
    if (declared != DTYPE_NONE && declared != result->value->dtype)
        refuse(context, "it is declared as %s, but the graph computes %s", dtype_name(declared),
               dtype_name(result->value->dtype));
    add_result(result->builder, result->value);
    blame_end(&blame);
}

// With `faults`, refusals go there and lowering goes on.
static struct region *lower_body(struct program *program, struct strings *faults) {
    struct context *context = program->context;
    struct builder builder = builder_for(program, NEW(context, struct region));
    struct declarations outputs = {0};
    const struct region *body = unobstructed_body(program, &outputs);
    program->symbol_count = (int)program->dimensions.count;
    for_each (parameter, body->parameters)
        add_parameter(&builder, parameter->dtype, parameter->shape)->name = parameter->name;
    struct values results = lower_region(&builder, body, builder.region->parameters, faults);
    for (size_t i = 0; i < results.count; i++) {
        struct result result = {&builder, &outputs.at[i], results.at[i]};
        const char *fault =
            result.value ? context_catch_refusal(context, lower_result, &result) : NULL;
        if (fault && !faults)
            unwind(context, COMPILER_REFUSED, fault);
        if (fault)
            push(context, faults, fault);
    }
    return builder.region;
}

static const struct expr *solution_of(const struct expr *symbol, const void *argument) {
    const struct program *program = argument;
    const struct expr *size = program->dimensions.at[symbol->id].size;
    return size == symbol ? size : expr_rewrite(size, solution_of, program);
}

// Puts the solved dimensions into the inputs' shapes. Returns whether there were any.
static bool apply_solutions(struct program *program) {
    bool changed = false;
    for_each (parameter, program->graph.body->parameters) {
        for (int axis = 0; axis < parameter->shape.rank; axis++) {
            const struct expr *size = expr_rewrite(parameter->shape.at[axis], solution_of, program);
            changed |= size != parameter->shape.at[axis];
            parameter->shape.at[axis] = size;
        }
    }
    return changed;
}

static bool is_unsolved(const struct program *program, const struct expr *size) {
    return size->kind == EXPR_SYMBOL && !program->dimensions.at[size->id].is_bounded;
}

// The input's shape as a --shape option, with `example` on each unsolved axis.
static const char *shape_flag(const struct program *program, const struct value *input,
                              const char *example) {
    struct context *context = program->context;
    struct text text = {.context = context};
    for (int axis = 0; axis < input->shape.rank; axis++) {
        const struct expr *size = input->shape.at[axis];
        text_add_item(&text, "x",
                      is_unsolved(program, size) ? example
                      : expr_is_constant(size)   ? expr_text(size)
                                               : format(context, "%lld..%lld", (long long)size->low,
                                                        (long long)size->high));
    }
    return format(context, "--shape %s=%s", shell_word(context, input->name), text_string(&text));
}

static const char *describe_free_dimension(const struct program *program, const struct value *input,
                                           int axis) {
    struct context *context = program->context;
    const char *input_name = printable(context, input->name), *name = input->shape.at[axis]->name;
    if (program->dimensions.at[input->shape.at[axis]->id].is_named)
        return format(context,
                      "input '%s' has a free dimension '%s'\n"
                      "  fix it with --dim %s=128, or bound it with --dim %s=1..512",
                      input_name, printable(context, name), shell_word(context, name),
                      shell_word(context, name));
    return format(context,
                  "input '%s' has a free dimension without a name, on axis %d\n"
                  "  fix it as in %s, or bound it as in %s",
                  input_name, axis, shape_flag(program, input, "1"),
                  shape_flag(program, input, "1..8"));
}

static struct strings list_free_dimensions(const struct program *program) {
    struct strings faults = {0};
    bool *is_listed = NEW_ARRAY(program->context, bool, program->dimensions.count);
    for_each (input, program->graph.body->parameters) {
        bool has_shape_flag = false;
        for (int axis = 0; axis < input->shape.rank && !has_shape_flag; axis++) {
            const struct expr *size = input->shape.at[axis];
            if (!is_unsolved(program, size) || is_listed[size->id])
                continue;
            is_listed[size->id] = true;
            has_shape_flag = !program->dimensions.at[size->id].is_named;
            push(program->context, &faults, describe_free_dimension(program, input, axis));
        }
    }
    return faults;
}

// Lowers the graph until no more dimensions are solved, and returns the faults of the last round.
static struct strings solve_dimensions(struct program *program) {
    struct strings faults;
    program->context->is_quiet = true;
    do {
        faults = (struct strings){0};
        program->sketch = lower_body(program, &faults);
    } while (apply_solutions(program));
    program->context->is_quiet = false;
    return faults;
}

// A fault may be the mere consequence of a missing bound. One that stays, word for word, when the
// dimensions get modest bounds, isn't.
static struct strings faults_under_bounds(struct program *program, struct strings faults) {
    struct context *context = program->context;
    for (size_t i = 0; i < program->dimensions.count; i++) {
        struct dimension *dimension = &program->dimensions.at[i];
        if (dimension_is_free(program, i) && !dimension->is_bounded)
            dimension->size = expr_symbol(context, (int)i, dimension->name, 1, TRIAL_BOUND);
    }
    apply_solutions(program);
    struct table earlier = {.context = context};
    for_each (fault, faults)
        *table_slot(&earlier, fault, strlen(fault)) = program;
    struct strings again = solve_dimensions(program), lasting = {0};
    for_each (fault, again) {
        if (table_find(&earlier, fault, strlen(fault)))
            push(context, &lasting, fault);
    }
    return lasting;
}

// The last resort, since a declared shape may be stale: it fixes dimensions, but refuses nothing.
static bool solve_from_outputs(struct program *program) {
    for (size_t i = 0; i < program->outputs.count; i++) {
        struct declared_axes axes = program->outputs.at[i].axes;
        struct tuple shape = program->graph.body->results.at[i]->shape;
        for (int axis = 0; axes.count == (size_t)shape.rank && axis < shape.rank; axis++)
            if (axes.at[axis].size > 0)
                solve_dimension(program, program->sketch,
                                expr_plus(shape.at[axis], -axes.at[axis].size));
    }
    return apply_solutions(program);
}

void infer_types(struct program *program) {
    struct strings faults = solve_dimensions(program);
    if (solve_from_outputs(program))
        faults = solve_dimensions(program);
    struct strings free_dimensions = list_free_dimensions(program);
    if (free_dimensions.count > 0 && faults.count > 0)
        faults = faults_under_bounds(program, faults);
    for_each (fault, free_dimensions)
        add_obstacle(program, fault);
    for_each (fault, faults)
        add_obstacle(program, fault);
}

// Inference left each value's lowered form as its image. The bodies of If and Loop stay as they
// are, since it may have lowered those more than once, or not at all.
static struct value *simplified(struct value *value, const struct table *firsts) {
    if (!value || value->is_folded)
        return value;
    return value->image->is_folded ? value->image
                                   : table_find(firsts, &value->image, sizeof value->image);
}

static void note_firsts(struct table *firsts, const struct values *values) {
    for_each (value, *values) {
        void **first = table_slot(firsts, &value->image, sizeof value->image);
        *first = *first ? *first : value;
    }
}

static void simplify_uses(struct values *uses, const struct table *firsts) {
    for (size_t i = 0; i < uses->count; i++)
        uses->at[i] = simplified(uses->at[i], firsts);
}

void simplify_operators(struct program *program) {
    struct region *body = program->graph.body;
    struct table firsts = {.context = program->context}; // from images to the first value with each
    note_firsts(&firsts, &body->parameters);
    for_each (node, body->nodes) {
        simplify_uses(&node->inputs, &firsts);
        note_firsts(&firsts, &node->outputs);
    }
    simplify_uses(&body->results, &firsts);
    graph_prune(&program->graph);
}

void lower_operators(struct program *program) {
    program->graph.body = lower_body(program, NULL);
    graph_prune(&program->graph);
}
