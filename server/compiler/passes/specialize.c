// The pass `specialize`: applies the options dim, shape and bind to the graph's inputs.
#include "server/compiler/base/text.h"
#include "server/compiler/import/import.h"
#include "server/compiler/passes/passes.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

// What inference may assume of a dimension that no option bounds. It must end up solved.
static const struct range unbounded = {1, INT32_MAX};

static const char *range_text(struct context *context, struct range range) {
    return range.min == range.max ? format(context, "%" PRId64, range.min)
                                  : format(context, "%" PRId64 "..%" PRId64, range.min, range.max);
}

static size_t find_input(const struct program *program, const char *flag, const char *name) {
    struct context *context = program->context;
    struct text known = {.context = context};
    for (size_t i = 0; i < program->inputs.count; i++) {
        if (string_equal(program->inputs.at[i].name, name))
            return i;
        text_add_item(&known, "', '", program->inputs.at[i].name);
    }
    refuse(context, "%s names '%s', but the model has no such input\n  its inputs are '%s'", flag,
           printable(context, name), printable(context, text_string(&known)));
}

static size_t find_dimension(const struct program *program, const char *name) {
    size_t i = 0;
    while (i < program->dimensions.count && !(program->dimensions.at[i].is_named &&
                                              string_equal(program->dimensions.at[i].name, name)))
        i++;
    return i;
}

static void bound_dimension(struct program *program, size_t index, struct range range) {
    struct context *context = program->context;
    struct dimension *dimension = &program->dimensions.at[index];
    struct range old = {dimension->size->low, dimension->size->high};
    if (dimension->is_bounded && (old.min != range.min || old.max != range.max))
        refuse(context, "the options make the dimension '%s' both %s and %s",
               printable(context, dimension->name), range_text(context, old),
               range_text(context, range));
    dimension->is_bounded = true;
    dimension->size = expr_symbol(context, (int)index, dimension->name, range.min, range.max);
}

// The dimension that a free axis of an input has, which is new unless its name is known.
static size_t dimension_of_axis(struct program *program, size_t input, size_t axis) {
    struct context *context = program->context;
    const struct declaration *declaration = &program->inputs.at[input];
    const char *name = declaration->axes.at[axis].name;
    size_t index = name ? find_dimension(program, name) : program->dimensions.count;
    if (index == program->dimensions.count) {
        const char *shown = name ? name : format(context, "%s_%zu", declaration->name, axis);
        push(context, &program->dimensions,
             (struct dimension){
                 shown, name != NULL, false,
                 expr_symbol(context, (int)index, shown, unbounded.min, unbounded.max)});
    }
    return index;
}

// Checks sizes that an option gives against those declared. Some exporters store a free dimension
// as 0, so that gives way too.
static void fit_declaration(struct program *program, struct declaration *input, const char *flag,
                            const struct ranges *ranges) {
    struct context *context = program->context;
    const char *name = printable(context, input->name);
    while (!input->has_shape && input->axes.count < ranges->count)
        push(context, &input->axes, (struct declared_axis){-1, NULL});
    input->has_shape = true;
    if (input->axes.count != ranges->count)
        refuse(context, "%s gives input '%s' %zu axes, but it has %zu", flag, name, ranges->count,
               input->axes.count);
    for (size_t axis = 0; axis < ranges->count; axis++) {
        int64_t *size = &input->axes.at[axis].size;
        if (*size > 0 && (ranges->at[axis].min != *size || ranges->at[axis].max != *size))
            refuse(
                context,
                "%s gives axis %zu of input '%s' the size %s, but the model fixes it at %" PRId64,
                flag, axis, name, range_text(context, ranges->at[axis]), *size);
        *size = *size > 0 ? *size : -1;
    }
}

static union scalar parse_element(struct context *context, enum dtype dtype, const char *text) {
    if (dtype == DTYPE_BOOL && (string_equal(text, "true") || string_equal(text, "false")))
        return (union scalar){.integer = text[0] == 't'};
    char *end;
    errno = 0;
    union scalar element;
    bool fits = dtype_is_native(dtype);
    if (dtype_is(dtype, CLASS_FLOAT)) {
        element.real = strtod(text, &end);
    } else if (dtype == DTYPE_UINT64) {
        element.integer = (int64_t)strtoull(text, &end, 10);
        fits &= !strchr(text, '-');
    } else {
        element.integer = strtoll(text, &end, 10);
        fits = fits && element.integer >= scalar_lowest(dtype).integer &&
               element.integer <= scalar_highest(dtype).integer;
    }
    if (!fits || errno || end == text || *end)
        refuse(context, "'%s' can't be read as %s", printable(context, text), dtype_name(dtype));
    return element;
}

// Numbers separated by commas fill the input in row-major order; one free axis takes the rest.
static struct value *parse_binding(struct program *program, const struct declaration *input,
                                   const char *text) {
    struct context *context = program->context;
    char *data = allocate(context, strlen(text) + 1, sizeof(union scalar));
    int64_t count = 0;
    do {
        size_t length = strcspn(text, ",");
        scalar_store(
            input->dtype, data, (size_t)count++,
            parse_element(context, input->dtype, string_from_bytes(context, text, length)));
        text += length;
    } while (*text++);
    struct tuple shape = {0};
    int free_axis = -1;
    for_each (axis, input->axes) {
        free_axis = axis.size < 0 ? shape.rank : free_axis;
        tuple_push(&shape, expr_constant(context, axis.size < 0 ? 1 : axis.size));
    }
    if (free_axis >= 0)
        shape.at[free_axis] = expr_over(expr_constant(context, count), shape_max_count(shape));
    if (!input->has_shape && count > 1)
        tuple_push(&shape, expr_constant(context, count));
    if (shape_max_count(shape) != count)
        refuse(context, "%" PRId64 " numbers don't fill its shape", count);
    return constant_new(&program->graph, input->dtype, shape, data);
}

// What the options say about one input.
struct specialization {
    const struct ranges *ranges;
    struct value *constant;
};

static void set_ranges(struct program *program, struct specialization *all, size_t input,
                       const char *flag, const struct ranges *ranges) {
    if (all[input].ranges)
        refuse(program->context, "input '%s' is named by more than one --shape or --bind",
               printable(program->context, program->inputs.at[input].name));
    fit_declaration(program, &program->inputs.at[input], flag, ranges);
    all[input].ranges = ranges;
}

// Binds an input to a file, or else to numbers in text.
static void bind_input(struct program *program, struct specialization *all, const char *name,
                       const struct compiler_file *file, const char *text) {
    struct context *context = program->context;
    size_t index = find_input(program, "--bind", name);
    const struct declaration *input = &program->inputs.at[index];
    struct blame blame;
    blame_phrase(context, &blame, format(context, "--bind '%s'", printable(context, name)));
    struct value *constant =
        file ? import_tensor_file(program, file) : parse_binding(program, input, text);
    if (constant->dtype != input->dtype)
        refuse(context, "the file holds %s, but the input is %s", dtype_name(constant->dtype),
               dtype_name(input->dtype));
    blame_end(&blame);
    struct ranges *ranges = NEW(context, struct ranges);
    for (int axis = 0; axis < constant->shape.rank; axis++)
        push(context, ranges,
             (struct range){constant->shape.at[axis]->low, constant->shape.at[axis]->high});
    set_ranges(program, all, index, "--bind", ranges);
    all[index].constant = constant;
}

static void check_declaration(struct context *context, const struct declaration *input) {
    const char *name = printable(context, input->name);
    if (input->dtype == DTYPE_NONE)
        refuse(context,
               "input '%s' isn't a tensor of a known type, and an artifact takes only those", name);
    if (!dtype_is(input->dtype, CLASS_ANY))
        refuse(context, "input '%s' has the type %s, which kiln doesn't support", name,
               dtype_name(input->dtype));
}

// Creates the dimensions of an input's free axes, and returns the position of each axis's.
static size_t *declare_dimensions(struct program *program, size_t index,
                                  const struct ranges *ranges) {
    struct context *context = program->context;
    const struct declaration *input = &program->inputs.at[index];
    const char *name = printable(context, input->name);
    if (!input->has_shape)
        refuse(context,
               "input '%s' has no declared shape\n  give it one, as in --shape %s=1x3x224x224",
               name, name);
    size_t *dimensions = NEW_ARRAY(context, size_t, input->axes.count);
    for (size_t axis = 0; axis < input->axes.count; axis++) {
        if (input->axes.at[axis].size == 0)
            warn(context,
                 "axis %zu of input '%s' has the size 0\n"
                 "  if it is meant to be free, give the input's shape with --shape",
                 axis, name);
        if (input->axes.at[axis].size >= 0)
            continue;
        dimensions[axis] = dimension_of_axis(program, index, axis);
        if (ranges)
            bound_dimension(program, dimensions[axis], ranges->at[axis]);
    }
    return dimensions;
}

static void apply_dim_option(struct program *program, const struct size_option *option) {
    struct context *context = program->context;
    size_t index = find_dimension(program, option->name);
    if (index < program->dimensions.count) {
        bound_dimension(program, index, option->ranges.at[0]);
        return;
    }
    struct text known = {.context = context};
    for_each (dimension, program->dimensions) {
        if (dimension.is_named)
            text_add_item(&known, "', '", dimension.name);
    }
    refuse(context, "--dim names '%s', but no input has such a dimension\n  %s",
           printable(context, option->name),
           known.size > 0
               ? format(context, "the named ones are '%s'", printable(context, text_string(&known)))
               : "none has a name; set those without one with --shape");
}

static struct specialization *read_options(struct program *program) {
    struct specialization *all =
        NEW_ARRAY(program->context, struct specialization, program->inputs.count);
    for (size_t i = 0; i < program->options.shapes.count; i++) {
        const struct size_option *shape = &program->options.shapes.at[i];
        set_ranges(program, all, find_input(program, "--shape", shape->name), "--shape",
                   &shape->ranges);
    }
    for_each (bind, program->options.binds)
        bind_input(program, all, bind.name, NULL, bind.value);
    for (size_t i = 0; i < program->file_count; i++)
        if (program->files[i].role == COMPILER_BOUND_INPUT)
            bind_input(program, all, program->files[i].name, &program->files[i], NULL);
    return all;
}

// A bound input keeps its identity, so that its uses need no rewriting.
static void drop_bound_inputs(struct program *program, const struct specialization *all) {
    struct values *parameters = &program->graph.body->parameters;
    size_t kept = 0;
    for (size_t i = 0; i < program->inputs.count; i++) {
        struct value *parameter = parameters->at[i];
        if (all[i].constant) {
            all[i].constant->id = parameter->id;
            all[i].constant->name = parameter->name;
            *parameter = *all[i].constant;
        } else {
            parameters->at[kept] = parameter;
            program->inputs.at[kept++] = program->inputs.at[i];
        }
    }
    parameters->count = program->inputs.count = kept;
}

void specialize_inputs(struct program *program) {
    struct context *context = program->context;
    for (size_t i = 0; i < program->inputs.count; i++)
        check_declaration(context, &program->inputs.at[i]);
    const struct specialization *all = read_options(program);
    size_t **dimensions = NEW_ARRAY(context, size_t *, program->inputs.count);
    for (size_t i = 0; i < program->inputs.count; i++)
        dimensions[i] = declare_dimensions(program, i, all[i].ranges);
    for (size_t i = 0; i < program->options.dims.count; i++)
        apply_dim_option(program, &program->options.dims.at[i]);
    for (size_t i = 0; i < program->inputs.count; i++) {
        const struct declaration *input = &program->inputs.at[i];
        struct value *parameter = program->graph.body->parameters.at[i];
        parameter->dtype = input->dtype;
        for (size_t axis = 0; axis < input->axes.count; axis++)
            tuple_push(&parameter->shape, input->axes.at[axis].size >= 0
                                              ? expr_constant(context, input->axes.at[axis].size)
                                              : program->dimensions.at[dimensions[i][axis]].size);
    }
    drop_bound_inputs(program, all);
}
