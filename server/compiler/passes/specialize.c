// The pass `specialize`: applies the options dim, shape and bind to the graph's inputs.
#include "server/compiler/base/text.h"
#include "server/compiler/import/import.h"
#include "server/compiler/passes/obstacles.h"
#include "server/compiler/passes/passes.h"

#include <errno.h>
#include <math.h>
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
        *size = input->axes.at[axis].is_default ? -1 : *size;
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
    bool fits = true;
    if (dtype_is(dtype, CLASS_FLOAT)) {
        element.real = dtype == DTYPE_FLOAT ? strtof(text, &end) : strtod(text, &end);
        errno = isinf(element.real) ? errno : 0; // an underflow is only rounding
    } else if (dtype == DTYPE_UINT64) {
        element.integer = (int64_t)strtoull(text, &end, 10);
        fits = !strchr(text, '-');
    } else {
        element.integer = strtoll(text, &end, 10);
        fits = element.integer >= scalar_lowest(dtype).integer &&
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
    if (!dtype_is_native(input->dtype))
        refuse(context, "numbers can't be read as %s\n  give the value as a .npy or .pb file",
               dtype_name(input->dtype));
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
    if (free_axis >= 0 && shape_max_count(shape) > 0)
        shape.at[free_axis] = expr_over(expr_constant(context, count), shape_max_count(shape));
    if (!input->has_shape && count > 1)
        tuple_push(&shape, expr_constant(context, count));
    if (shape_max_count(shape) != count)
        refuse(context, "%" PRId64 " numbers don't fill its shape", count);
    return constant_new(&program->graph, input->dtype, shape, data);
}

// What becomes of one input.
struct specialization {
    const struct ranges *ranges;
    struct value *constant;
    size_t *dimensions; // for each free axis, the position of its dimension
    bool is_faulty;     // an obstacle concerns it, so it gets no type
};

#define NO_INPUT SIZE_MAX

// One thing to do, which may be refused without harm to the others.
struct task {
    struct program *program;
    struct specialization *all;
    size_t input;     // the position of the input that it concerns, once that is known
    const char *name; // of the input or the dimension
    const struct ranges *ranges;
    const struct compiler_file *file; // the value to bind, if it isn't in `text`
    const char *text;
    const struct declaration *output;
};

// An input stays faulty if a step that concerns it is refused.
static void attempt(void (*step)(void *), struct task task) {
    if (!try_step(task.program, step, &task) && task.input != NO_INPUT)
        task.all[task.input].is_faulty = true;
}

static void set_ranges(const struct task *task, const char *flag, const struct ranges *ranges) {
    struct context *context = task->program->context;
    if (task->all[task->input].ranges)
        refuse(context, "input '%s' is named by more than one --shape or --bind",
               printable(context, task->name));
    fit_declaration(task->program, &task->program->inputs.at[task->input], flag, ranges);
    task->all[task->input].ranges = ranges;
}

static void shape_input(void *argument) {
    struct task *task = argument;
    task->input = find_input(task->program, "--shape", task->name);
    set_ranges(task, "--shape", task->ranges);
}

static void bind_input(void *argument) {
    struct task *task = argument;
    struct program *program = task->program;
    struct context *context = program->context;
    task->input = find_input(program, "--bind", task->name);
    if (task->all[task->input].is_faulty)
        return;
    const struct declaration *input = &program->inputs.at[task->input];
    struct blame blame;
    blame_phrase(context, &blame, format(context, "--bind '%s'", printable(context, task->name)));
    struct value *constant = task->file ? import_tensor_file(program, task->file)
                                        : parse_binding(program, input, task->text);
    if (constant->dtype != input->dtype)
        refuse(context, "the file holds %s, but the input is %s", dtype_name(constant->dtype),
               dtype_name(input->dtype));
    blame_end(&blame);
    struct ranges *ranges = NEW(context, struct ranges);
    for (int axis = 0; axis < constant->shape.rank; axis++)
        push(context, ranges,
             (struct range){constant->shape.at[axis]->low, constant->shape.at[axis]->high});
    set_ranges(task, "--bind", ranges);
    task->all[task->input].constant = constant;
}

static void check_boundary_type(struct context *context, const char *role,
                                const struct declaration *declaration) {
    if (declaration->dtype != DTYPE_NONE && !dtype_is(declaration->dtype, CLASS_ANY))
        refuse(context, "%s '%s' has the type %s, which kiln doesn't support\n  %s", role,
               printable(context, declaration->name), dtype_name(declaration->dtype),
               declaration->dtype == DTYPE_STRING
                   ? "use numbers in the model, and map them to strings in the caller"
                   : "use a float tensor with a last axis of 2");
}

static void check_input(void *argument) {
    const struct task *task = argument;
    struct context *context = task->program->context;
    const struct declaration *input = &task->program->inputs.at[task->input];
    if (input->dtype == DTYPE_NONE)
        refuse(context,
               "input '%s' isn't a tensor of a known type, and an artifact takes only those\n"
               "  export the model with plain tensors in place of a sequence, map or optional",
               printable(context, input->name));
    check_boundary_type(context, "input", input);
}

static void check_output(void *argument) {
    const struct task *task = argument;
    check_boundary_type(task->program->context, "output", task->output);
}

// Creates the dimensions of an input's free axes.
static void declare_dimensions(void *argument) {
    const struct task *task = argument;
    struct program *program = task->program;
    struct context *context = program->context;
    struct specialization *special = &task->all[task->input];
    const struct declaration *input = &program->inputs.at[task->input];
    const char *name = printable(context, input->name);
    if (!input->has_shape && !special->is_faulty)
        refuse(context,
               "input '%s' has no declared shape\n  give it one, as in --shape %s=1x3x224x224",
               name, name);
    if (input->axes.count > MAX_RANK)
        refuse(context, "input '%s' has more than %d axes", name, MAX_RANK);
    special->dimensions = NEW_ARRAY(context, size_t, input->axes.count);
    for (size_t axis = 0; axis < input->axes.count; axis++) {
        if (input->axes.at[axis].size == 0)
            warn(context,
                 "axis %zu of input '%s' has the size 0\n"
                 "  if it is meant to be free, give the input's shape with --shape",
                 axis, name);
        if (input->axes.at[axis].size >= 0)
            continue;
        special->dimensions[axis] = dimension_of_axis(program, task->input, axis);
        if (special->ranges)
            bound_dimension(program, special->dimensions[axis], special->ranges->at[axis]);
    }
}

static void apply_dim_option(void *argument) {
    const struct task *task = argument;
    struct program *program = task->program;
    struct context *context = program->context;
    size_t index = find_dimension(program, task->name);
    if (index < program->dimensions.count) {
        bound_dimension(program, index, task->ranges->at[0]);
        return;
    }
    struct text known = {.context = context};
    for_each (dimension, program->dimensions) {
        if (dimension.is_named)
            text_add_item(&known, "', '", dimension.name);
    }
    refuse(context, "--dim names '%s', but no input has such a dimension\n  %s",
           printable(context, task->name),
           known.size > 0
               ? format(context, "the named ones are '%s'", printable(context, text_string(&known)))
               : "none has a name; set those without one with --shape");
}

static void apply_input_options(struct program *program, struct specialization *all) {
    for (size_t i = 0; i < program->options.shapes.count; i++) {
        const struct size_option *shape = &program->options.shapes.at[i];
        attempt(shape_input, (struct task){program, all, NO_INPUT, shape->name, &shape->ranges});
    }
    for_each (bind, program->options.binds)
        attempt(bind_input, (struct task){program, all, NO_INPUT, bind.name, .text = bind.value});
    for (size_t i = 0; i < program->file_count; i++) {
        const struct compiler_file *file = &program->files[i];
        if (file->role == COMPILER_BOUND_INPUT)
            attempt(bind_input, (struct task){program, all, NO_INPUT, file->name, .file = file});
    }
}

static void type_input(struct program *program, size_t index, const size_t *dimensions) {
    const struct declaration *input = &program->inputs.at[index];
    struct value *parameter = program->graph.body->parameters.at[index];
    parameter->dtype = input->dtype;
    for (size_t axis = 0; axis < input->axes.count; axis++) {
        int64_t size = input->axes.at[axis].size;
        tuple_push(&parameter->shape, size >= 0 ? expr_constant(program->context, size)
                                                : program->dimensions.at[dimensions[axis]].size);
    }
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
    size_t count = program->inputs.count;
    struct specialization *all = NEW_ARRAY(program->context, struct specialization, count);
    for (size_t i = 0; i < count; i++)
        attempt(check_input, (struct task){program, all, i});
    for_each (output, program->outputs)
        attempt(check_output, (struct task){program, all, NO_INPUT, .output = &output});
    apply_input_options(program, all);
    for (size_t i = 0; i < count; i++)
        attempt(declare_dimensions, (struct task){program, all, i});
    for_each (dim, program->options.dims)
        attempt(apply_dim_option, (struct task){program, all, NO_INPUT, dim.name, &dim.ranges});
    for (size_t i = 0; i < count; i++)
        if (!all[i].is_faulty)
            type_input(program, i, all[i].dimensions);
    drop_bound_inputs(program, all);
}
