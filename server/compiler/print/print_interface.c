// Prints what users of an artifact see: its header, its entry points and its descriptor.
//
// Tensors and dimensions are known in C by position. Their names may be any text, so they appear
// only in strings and comments.
#include "server/compiler/backends/description.h"
#include "server/compiler/backends/partition.h"
#include "server/compiler/print/embedded.h"
#include "server/compiler/print/print.h"

#include <math.h>

// The inputs or the outputs.
struct side {
    const char *word, *upper_word, *qualifier;
    const struct values *values;
    const struct declarations *declarations;
};

enum { SIDES = 2 };

static struct side side_at(const struct program *program, int index) {
    const struct region *body = program->graph.body;
    return index == 0
               ? (struct side){"input", "INPUT", "const ", &body->parameters, &program->inputs}
               : (struct side){"output", "OUTPUT", "", &body->results, &program->outputs};
}

// The dimensions that the caller chooses, in the order of NAME_run's arguments.
struct free_dimensions LIST_OF(struct dimension);

static struct free_dimensions list_free_dimensions(const struct program *program) {
    struct free_dimensions list = {0};
    for (size_t i = 0; i < program->dimensions.count; i++)
        if (dimension_is_free(program, i))
            push(program->context, &list, program->dimensions.at[i]);
    return list;
}

static const char *or_zero(const struct text *text) {
    return text->size > 0 ? text_string(text) : "0";
}

static const char *max_shape_text(struct context *context, struct tuple shape) {
    struct text text = {.context = context};
    for (int axis = 0; axis < shape.rank; axis++)
        text_add_item(&text, ", ", format(context, "%" PRId64, shape.at[axis]->high));
    return format(context, "{%s}", or_zero(&text));
}

// All zero unless the tensor has one usable scale.
static struct quantization quantization_at(struct side side, size_t i) {
    struct quantization quantization = side.declarations->at[i].quantization;
    bool is_usable = quantization.scale > 0 && isfinite(quantization.scale);
    return is_usable ? quantization : (struct quantization){0};
}

static const char *scale_text(struct context *context, struct quantization quantization) {
    return c_number(context, DTYPE_FLOAT, (union scalar){.real = quantization.scale});
}

static const char *run_prototype(const struct printer *printer, bool has_driver) {
    struct text text = {.context = printer->context};
    text_add(&text, "int %s_run%s(", printer->name, has_driver ? "_with_driver" : "");
    for (size_t i = 0, count = list_free_dimensions(printer->program).count; i < count; i++)
        text_add(&text, "size_t dimension_%zu, ", i);
    for (int s = 0; s < SIDES; s++) {
        struct side side = side_at(printer->program, s);
        for (size_t i = 0; i < side.values->count; i++)
            text_add(&text, "%s%s *%s_%zu, ", side.qualifier, c_type(side.values->at[i]->dtype),
                     side.word, i);
    }
    text_add(&text, "void *workspace%s)", has_driver ? ", const struct kiln_driver *driver" : "");
    return text_string(&text);
}

static void add_tensor_constants(struct text *text, const struct printer *printer, struct side side,
                                 size_t i) {
    struct context *context = printer->context;
    const struct value *value = side.values->at[i];
    const char *prefix = format(context, "%s_%s_%zu", printer->upper_name, side.upper_word, i);
    text_line(text, "\n%s",
              c_comment(context, format(context, "%s_%zu: %s", side.word, i,
                                        value_type_text(context, value))));
    text_line(text, "#define %s_NAME %s", prefix, c_string(context, side.declarations->at[i].name));
    text_line(text, "#define %s_TYPE %s", prefix, c_type(value->dtype));
    text_line(text, "#define %s_RANK %d", prefix, value->shape.rank);
    text_line(text, "#define %s_SHAPE %s", prefix, max_shape_text(context, value->shape));
    text_line(text, "#define %s_ELEMENTS %zu", prefix,
              value_max_bytes(context, value) / dtype_size(value->dtype));
    struct quantization quantization = quantization_at(side, i);
    if (quantization.scale > 0) {
        text_line(text, "#define %s_SCALE %s", prefix, scale_text(context, quantization));
        text_line(text, "#define %s_ZERO_POINT (%" PRId64 ")", prefix, quantization.zero_point);
    }
}

static void add_constants(struct text *text, const struct printer *printer) {
    struct context *context = printer->context;
    const struct program *program = printer->program;
    const char *upper = printer->upper_name;
    struct text flags = {.context = context};
    for_each (flag, printer->fallback ? (struct strings){0} : program->options.target->flags)
        text_add_item(&flags, " ", flag);
    text_line(text, "/* The flags that the target's C source must be compiled with. */");
    text_line(text, "#define %s_CFLAGS \"%s\"", upper, text_string(&flags));
    text_line(text, "#define %s_WORKSPACE_SIZE %zu", upper, printer->workspace_size);
    text_line(text, "#define %s_WORKSPACE_SIZE_PER_THREAD %zu", upper, printer->thread_size);
    text_line(text, "#define %s_WORKSPACE_ALIGNMENT %d", upper, BUFFER_ALIGNMENT);
    struct free_dimensions dimensions = list_free_dimensions(program);
    for (size_t i = 0; i < dimensions.count; i++) {
        text_line(text, "\n#define %s_DIMENSION_%zu_NAME %s", upper, i,
                  c_string(context, dimensions.at[i].name));
        text_line(text, "#define %s_DIMENSION_%zu_MIN %" PRId64, upper, i,
                  dimensions.at[i].size->low);
        text_line(text, "#define %s_DIMENSION_%zu_MAX %" PRId64, upper, i,
                  dimensions.at[i].size->high);
    }
    for (int s = 0; s < SIDES; s++)
        for (size_t i = 0; i < side_at(program, s).values->count; i++)
            add_tensor_constants(text, printer, side_at(program, s), i);
}

const char *print_header(const struct printer *printer) {
    const char *name = printer->name;
    struct text text = {.context = printer->context};
    text_add(&text,
             "/* The model '%s', compiled by kiln for %s. Shapes and element counts are the "
             "largest. */\n"
             "#ifndef KILN_MODEL_%s_H\n#define KILN_MODEL_%s_H\n\n#include <stddef.h>\n#include "
             "<stdint.h>\n\n",
             name, target_list_text(printer->context, printer->program->options.target), name,
             name);
    add_constants(&text, printer);
    text_add(&text, "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n%s\n", artifact_abi_text);
    text_add(&text, "size_t %s_workspace_size(void);\n\n", name);
    text_add(&text,
             "/* Runs the model, and returns KILN_RUN_OK or an error. Tensors are dense and "
             "row-major at their\n"
             " * actual sizes, and don't overlap. The workspace is 64-byte aligned and may hold "
             "anything. Any\n"
             " * number of threads may run at once, each with a workspace of its own. */\n%s;\n\n",
             run_prototype(printer, false));
    if (description_of(printer->program))
        text_add(&text,
                 "%s\n/* The same, with the driver that the model's regions need. */\n%s;\n\n",
                 driver_abi_text, run_prototype(printer, true));
    text_add(&text, "extern const struct kiln_descriptor %s_kiln_descriptor;\n\n", name);
    text_add(&text, "#ifdef __cplusplus\n}\n#endif\n\n#endif\n");
    return text_string(&text);
}

static void add_argument_checks(struct text *text, const struct printer *printer) {
    struct context *context = printer->context;
    const struct program *program = printer->program;
    c_return_if(text, "!call || !KILN_HAS_FIELD(struct kiln_call, call, driver)",
                "KILN_RUN_BAD_ARGUMENT");
    const char *unusable = format(
        context, "!call->workspace || (uintptr_t)call->workspace %% %d != 0", BUFFER_ALIGNMENT);
    c_return_if(text,
                printer->workspace_size > 0
                    ? unusable
                    : format(context, "call->threads > 1 && (%s)", unusable),
                "KILN_RUN_BAD_ARGUMENT");
    struct free_dimensions dimensions = list_free_dimensions(program);
    if (dimensions.count > 0)
        c_return_if(text, "!call->dimensions", "KILN_RUN_BAD_ARGUMENT");
    for (size_t i = 0; i < dimensions.count; i++) {
        c_return_if(text,
                    format(context,
                           "call->dimensions[%zu] < dimensions[%zu].min || call->dimensions[%zu] > "
                           "dimensions[%zu].max",
                           i, i, i, i),
                    "KILN_RUN_BAD_DIMENSION");
        text_line(text, "size[%d] = (ptrdiff_t)call->dimensions[%zu];", dimensions.at[i].size->id,
                  i);
    }
    for (int s = 0; s < SIDES; s++) {
        struct side side = side_at(program, s);
        if (side.values->count > 0)
            c_return_if(text, format(context, "!call->%ss", side.word), "KILN_RUN_BAD_ARGUMENT");
        // A tensor that may be empty may be null.
        for (size_t i = 0; i < side.values->count; i++)
            if (shape_count(context, side.values->at[i]->shape)->low > 0)
                c_return_if(text, format(context, "!call->%ss[%zu]", side.word, i),
                            "KILN_RUN_BAD_ARGUMENT");
    }
}

static void add_general_entry(struct text *text, const struct printer *printer) {
    const struct program *program = printer->program;
    text_line(text, "static int run_call(const struct kiln_call *call) {");
    text_line(text, "ptrdiff_t size[%d] = {0};",
              program->symbol_count > 0 ? program->symbol_count : 1);
    add_argument_checks(text, printer);
    text_line(text, "const int status = %scall, size);",
              program->options.flushes_subnormals ? "kiln_run_flushed(run_best, " : "run_best(");
    text_line(text, "if (status == KILN_RUN_OK && call->output_shapes) {");
    const struct values *results = &program->graph.body->results;
    for (size_t i = 0; i < results->count; i++)
        for (int axis = 0; axis < results->at[i]->shape.rank; axis++)
            text_line(text, "call->output_shapes[%zu][%d] = (size_t)(%s);", i, axis,
                      size_text(results->at[i]->shape.at[axis]));
    text_line(text, "}");
    text_line(text, "return status;");
    text_line(text, "}\n");
}

static const char *numbered_list(struct context *context, const char *word, size_t count) {
    struct text text = {.context = context};
    for (size_t i = 0; i < count; i++)
        text_add_item(&text, ", ", format(context, "%s_%zu", word, i));
    return or_zero(&text);
}

static void add_plain_run(struct text *text, const struct printer *printer, bool has_driver) {
    struct context *context = printer->context;
    const struct program *program = printer->program;
    text_line(text, "%s {", run_prototype(printer, has_driver));
    text_line(text, "const size_t chosen[] = {%s};",
              numbered_list(context, "dimension", list_free_dimensions(program).count));
    text_line(text, "const void *const from[] = {%s};",
              numbered_list(context, "input", program->inputs.count));
    text_line(text, "void *const to[] = {%s};",
              numbered_list(context, "output", program->outputs.count));
    text_line(text,
              "const struct kiln_call call = {sizeof call, from, to, workspace, chosen, 0, 1, 0, "
              "0, %s, 0, 0};",
              has_driver ? "driver" : "0");
    text_line(text, "return run_call(&call);");
    text_line(text, "}\n");
}

static void add_plain_entries(struct text *text, const struct printer *printer) {
    text_line(text, "size_t %s_workspace_size(void) {", printer->name);
    text_line(text, "return %s_WORKSPACE_SIZE;", printer->upper_name);
    text_line(text, "}\n");
    add_plain_run(text, printer, false);
    if (description_of(printer->program))
        add_plain_run(text, printer, true);
}

static const char *axes_text(struct context *context, struct tuple shape,
                             const struct free_dimensions *dimensions) {
    struct text text = {.context = context};
    for (int axis = 0; axis < shape.rank; axis++) {
        const char *kind =
            expr_is_constant(shape.at[axis]) ? "KILN_AXIS_FIXED" : "KILN_AXIS_COMPUTED";
        for (size_t i = 0; i < dimensions->count; i++)
            kind = dimensions->at[i].size == shape.at[axis] ? format(context, "%zu", i) : kind;
        text_add_item(&text, ", ", kind);
    }
    return or_zero(&text);
}

static void add_tables(struct text *text, const struct printer *printer) {
    struct context *context = printer->context;
    struct free_dimensions dimensions = list_free_dimensions(printer->program);
    if (dimensions.count > 0) {
        text_line(text, "static const struct kiln_dimension dimensions[] = {");
        for_each (dimension, dimensions)
            text_line(text, "{%s, %" PRId64 ", %" PRId64 "},", c_string(context, dimension.name),
                      dimension.size->low, dimension.size->high);
        text_line(text, "};\n");
    }
    for (int s = printer->program->inputs.count > 0 ? 0 : 1; s < SIDES; s++) {
        struct side side = side_at(printer->program, s);
        text_line(text, "static const struct kiln_tensor %ss[] = {", side.word);
        for (size_t i = 0; i < side.values->count; i++) {
            const struct value *value = side.values->at[i];
            text_line(
                text,
                "{%s, %d, %zu, %d, (const size_t[])%s, (const int32_t[]){%s}, %s, %" PRId64 "},",
                c_string(context, side.declarations->at[i].name), value->dtype,
                dtype_size(value->dtype), value->shape.rank, max_shape_text(context, value->shape),
                axes_text(context, value->shape, &dimensions),
                scale_text(context, quantization_at(side, i)), quantization_at(side, i).zero_point);
        }
        text_line(text, "};\n");
    }
}

// What all the targets need.
static const char *needed_features(const struct printer *printer) {
    const struct target *best = printer->program->options.target;
    struct text features = {.context = printer->context};
    for_each (feature, best->features) {
        bool is_needed = true;
        for (const struct target *target = best; target; target = target->fallback)
            is_needed &= target_has_feature(target, feature);
        if (is_needed)
            text_add_item(&features, " ", feature);
    }
    return text_string(&features);
}

static void add_descriptor(struct text *text, const struct printer *printer,
                           const struct digest *key) {
    const struct program *program = printer->program;
    char hex[DIGEST_HEX_SIZE];
    size_t dimension_count = list_free_dimensions(program).count;
    text_line(text, "const struct kiln_descriptor %s_kiln_descriptor = {", printer->name);
    text_line(text, ".abi = KILN_ARTIFACT_ABI,");
    text_line(text, ".size = sizeof(struct kiln_descriptor),");
    text_line(text, ".name = \"%s\",", printer->name);
    text_line(text, ".key = \"%s\",", digest_to_hex(key, hex));
    text_line(text, ".target = \"%s\",",
              target_list_text(printer->context, program->options.target));
    text_add(text, "#ifdef KILN_SKIP_CPU_CHECK\n    .cpu_features = \"\",\n#else\n");
    text_line(text, ".cpu_features = \"%s\",", needed_features(printer));
    text_add(text, "#endif\n");
    text_line(text, ".input_count = %zu,", program->inputs.count);
    text_line(text, ".output_count = %zu,", program->outputs.count);
    text_line(text, ".dimension_count = %zu,", dimension_count);
    text_line(text, ".inputs = %s,", program->inputs.count > 0 ? "inputs" : "0");
    text_line(text, ".outputs = outputs,");
    text_line(text, ".dimensions = %s,", dimension_count > 0 ? "dimensions" : "0");
    text_line(text, ".workspace_size = %s_WORKSPACE_SIZE,", printer->upper_name);
    text_line(text, ".workspace_size_per_thread = %s_WORKSPACE_SIZE_PER_THREAD,",
              printer->upper_name);
    text_line(text, ".weight_size = %zu,", printer->weight_bytes);
    text_line(text, ".run = run_call,");
    if (description_of(program)) {
        text_line(text, ".backend = \"%s\",", program->options.backend->name);
        text_line(text, ".region_count = %zu,", program->partition->offloads.count);
    }
    text_line(text, "};");
}

const char *print_entry(const struct printer *printer, const struct digest *key) {
    struct text text = {.context = printer->context};
    add_tables(&text, printer);
    add_general_entry(&text, printer);
    add_plain_entries(&text, printer);
    add_descriptor(&text, printer, key);
    return text_string(&text);
}
