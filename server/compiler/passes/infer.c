// The passes `infer`, `simplify` and `lower`, which all come down to lowering.
//
// An operator has one definition, over the primitives, and no separate rule for its type. Inference
// lowers the graph into a region that it throws away, and reads off the types and the constants.
#include "server/compiler/base/table.h"
#include "server/compiler/base/text.h"
#include "server/compiler/operators/lowering.h"
#include "server/compiler/passes/passes.h"

enum { MAX_LISTED_FAULTS = 20 };

static struct region *lower_body(struct builder *builder, struct strings *faults) {
    struct program *program = builder->program;
    const struct region *body = program->graph.body;
    program->symbol_count = (int)program->dimensions.count;
    for_each (parameter, body->parameters)
        add_parameter(builder, parameter->dtype, parameter->shape)->name = parameter->name;
    struct values results = lower_region(builder, body, builder->region->parameters, faults);
    for (size_t i = 0; i < results.count && (!faults || faults->count == 0); i++) {
        const struct declaration *output = &program->outputs.at[i];
        struct blame blame;
        blame_phrase(
            builder->context, &blame,
            format(builder->context, "output '%s'", printable(builder->context, output->name)));
        if (output->dtype != DTYPE_NONE && output->dtype != results.at[i]->dtype)
            refuse(builder->context, "it is declared as %s, but the graph computes %s",
                   dtype_name(output->dtype), dtype_name(results.at[i]->dtype));
        add_result(builder, results.at[i]);
        blame_end(&blame);
    }
    return builder->region;
}

static const struct expr *solution_of(const struct expr *symbol, const void *argument) {
    const struct program *program = argument;
    const struct expr *size = program->dimensions.at[symbol->id].size;
    return size == symbol ? size : expr_rewrite(size, solution_of, program);
}

// Puts the dimensions that have been solved into the inputs' shapes. Returns whether there were
// any.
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
    return format(context, "--shape %s=%s", printable(context, input->name), text_string(&text));
}

static const char *describe_free_dimension(const struct program *program, const struct value *input,
                                           int axis) {
    struct context *context = program->context;
    const char *input_name = printable(context, input->name),
               *name = expr_text(input->shape.at[axis]);
    if (program->dimensions.at[input->shape.at[axis]->id].is_named)
        return format(context,
                      "input '%s' has a free dimension '%s'\n"
                      "  fix it with --dim %s=128, or bound it with --dim %s=1..512",
                      input_name, name, name, name);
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

void infer_types(struct program *program) {
    struct context *context = program->context;
    struct strings faults;
    context->is_quiet = true;
    do {
        faults = (struct strings){0};
        struct builder builder = builder_for(program, NEW(context, struct region));
        lower_body(&builder, &faults);
    } while (apply_solutions(program));
    context->is_quiet = false;
    // With a dimension still unbounded, other faults may be its consequences.
    struct strings free_dimensions = list_free_dimensions(program);
    if (free_dimensions.count > 0)
        faults = free_dimensions;
    for (size_t i = 0; i < faults.count && i < MAX_LISTED_FAULTS; i++)
        report_error(context, faults.at[i]);
    if (faults.count > 0)
        unwind(context, COMPILER_REFUSED, NULL);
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
    struct builder builder = builder_for(program, NEW(program->context, struct region));
    program->graph.body = lower_body(&builder, NULL);
    graph_prune(&program->graph);
}
