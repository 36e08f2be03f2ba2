// Reads a TFLite file into the graph: its tensors, and its operators through their translations.
#include "server/compiler/base/table.h"
#include "server/compiler/import/import.h"
#include "server/compiler/import/tflite/tflite.h"
#include "server/compiler/import/tflite/translator.h"

#include <math.h>

// The fields of the schema's tables.
enum { MODEL_VERSION, MODEL_CODES, MODEL_SUBGRAPHS, MODEL_BUFFERS = 4 };
enum { CODE_SMALL_BUILTIN, CODE_CUSTOM, CODE_BUILTIN = 3 };
enum { SUBGRAPH_TENSORS, SUBGRAPH_INPUTS, SUBGRAPH_OUTPUTS, SUBGRAPH_OPERATORS };
enum { OPERATOR_CODE, OPERATOR_INPUTS, OPERATOR_OUTPUTS, OPERATOR_OPTIONS = 4 };
enum { BUFFER_DATA, BUFFER_OFFSET, BUFFER_SIZE };
enum { SCALES = 2, ZERO_POINTS, QUANTIZATION_DETAILS, QUANTIZED_AXIS = 6 };
enum {
    TENSOR_SHAPE,
    TENSOR_TYPE,
    TENSOR_BUFFER,
    TENSOR_NAME,
    TENSOR_QUANTIZATION,
    TENSOR_IS_VARIABLE,
    TENSOR_SPARSITY,
    TENSOR_SIGNATURE,
    TENSOR_EXTERNAL_BUFFER = 10,
};

enum { SCHEMA_VERSION = 3, OMITTED = -1 };

// By the schema's TensorType. kiln can't hold those that are left out.
static const enum dtype dtypes[] = {
    [0] = DTYPE_FLOAT,   [1] = DTYPE_FLOAT16, [2] = DTYPE_INT32,   [3] = DTYPE_UINT8,
    [4] = DTYPE_INT64,   [6] = DTYPE_BOOL,    [7] = DTYPE_INT16,   [9] = DTYPE_INT8,
    [10] = DTYPE_DOUBLE, [12] = DTYPE_UINT64, [15] = DTYPE_UINT32, [16] = DTYPE_UINT16,
};

struct reader {
    struct program *program;
    struct context *context;
    struct flat_vector codes, buffers, tensors;
    struct tflite_tensor **read; // by number; null until it is first mentioned
};

// The converter writes a size of 1 on a free axis, and -1 in the signature. For the batch, 1 is
// what most users mean.
static struct declared_axes read_axes(struct flat_table table) {
    struct context *context = table.file->context;
    struct flat_vector shape = flat_numbers(table, TENSOR_SHAPE, DTYPE_INT32);
    struct flat_vector signature = flat_numbers(table, TENSOR_SIGNATURE, DTYPE_INT32);
    if (shape.count > MAX_RANK)
        refuse(context, "it has %zu axes, and kiln takes %d at most", shape.count, MAX_RANK);
    struct declared_axes axes = {0};
    for (size_t i = 0; i < shape.count; i++) {
        int64_t size = flat_number_at(shape, i).integer;
        bool is_free = i < signature.count && flat_number_at(signature, i).integer < 0;
        push(context, &axes,
             (struct declared_axis){.size = size < 0 || (is_free && i > 0) ? -1 : size,
                                    .is_default = is_free && i == 0});
    }
    return axes;
}

static void read_quantization(struct flat_table table, struct tflite_tensor *tensor) {
    struct context *context = table.file->context;
    struct flat_vector scales = flat_numbers(table, SCALES, DTYPE_FLOAT);
    struct flat_vector zero_points = flat_numbers(table, ZERO_POINTS, DTYPE_INT64);
    if (flat_integer(table, QUANTIZATION_DETAILS, DTYPE_UINT8, 0) != 0)
        refuse(context, "kiln takes one scale for a tensor or for each channel, and no others");
    // Older converters give a bias the axis of its weights.
    tensor->axis = tensor->axes.count > 1 ? flat_integer(table, QUANTIZED_AXIS, DTYPE_INT32, 0) : 0;
    for (size_t i = 0; i < scales.count; i++) {
        double scale = flat_number_at(scales, i).real;
        int64_t zero_point =
            zero_points.count > 0
                ? flat_number_at(zero_points, zero_points.count > 1 ? i : 0).integer
                : 0;
        if (!isfinite(scale) || scale < 0 || (scale == 0 && !tensor->value))
            refuse(context, "its scale is %g, but should be positive", scale);
        if (scalar_narrow(tensor->dtype, (union scalar){.integer = zero_point}).integer !=
            zero_point)
            refuse(context, "its zero point, %" PRId64 ", doesn't fit %s", zero_point,
                   dtype_name(tensor->dtype));
        push(context, &tensor->scales, (float)scale);
        push(context, &tensor->zero_points, zero_point);
    }
}

// Null if the buffer is empty. In a file of over 2 GB the data lies behind the FlatBuffer.
static struct value *read_constant(const struct reader *reader, struct flat_table table,
                                   const struct tflite_tensor *tensor) {
    size_t number = (size_t)flat_integer(table, TENSOR_BUFFER, DTYPE_UINT32, 0);
    if (number == 0)
        return NULL;
    struct flat_table buffer = flat_table_at(reader->buffers, number);
    struct flat_vector data = flat_numbers(buffer, BUFFER_DATA, DTYPE_UINT8);
    if ((uint64_t)flat_integer(buffer, BUFFER_OFFSET, DTYPE_UINT64, 0) > 1) {
        data.start = (size_t)flat_integer(buffer, BUFFER_OFFSET, DTYPE_UINT64, 0);
        data.count = (size_t)flat_integer(buffer, BUFFER_SIZE, DTYPE_UINT64, 0);
    }
    struct tuple shape = {0};
    for_each (axis, tensor->axes) {
        if (axis.size < 0)
            return NULL;
        tuple_push(&shape, expr_constant(reader->context, axis.size));
    }
    if (data.count == 0 && shape_max_count(shape) > 0)
        return NULL;
    struct value *value = constant_new(&reader->program->graph, tensor->dtype, shape,
                                       flat_bytes(table.file, data.start, data.count));
    value->name = tensor->name;
    if (value_max_bytes(reader->context, value) != data.count)
        refuse(reader->context, "its %zu bytes don't fit its type, %s", data.count,
               value_type_text(reader->context, value));
    return value;
}

static void check_storage(struct flat_table table, enum dtype dtype) {
    struct context *context = table.file->context;
    if (dtype == DTYPE_NONE)
        refuse(context, "its type isn't a float, a bool or an integer of 8 bits or more");
    if (flat_integer(table, TENSOR_IS_VARIABLE, DTYPE_UINT8, 0))
        refuse(context, "it keeps state between runs\n  make the state an input and an output");
    if (flat_has(table, TENSOR_SPARSITY))
        refuse(context, "it is stored sparsely\n  convert the model without sparsity");
    if (flat_integer(table, TENSOR_EXTERNAL_BUFFER, DTYPE_UINT32, 0))
        refuse(context, "its data is in another file\n  convert the model to a single file");
}

static struct tflite_tensor *tensor_at(const struct reader *reader, struct flat_vector list,
                                       size_t index) {
    struct context *context = reader->context;
    size_t number = (size_t)flat_number_at(list, index).integer;
    struct flat_table table = flat_table_at(reader->tensors, number);
    if (reader->read[number])
        return reader->read[number];
    struct tflite_tensor *tensor = reader->read[number] = NEW(context, struct tflite_tensor);
    tensor->name = flat_string(table, TENSOR_NAME);
    tensor->name = *tensor->name ? tensor->name : format(context, "tensor_%zu", number);
    struct blame blame;
    blame_phrase(context, &blame, format(context, "tensor '%s'", printable(context, tensor->name)));
    size_t type = (size_t)flat_integer(table, TENSOR_TYPE, DTYPE_UINT8, 0);
    tensor->dtype = type < COUNT_OF(dtypes) ? dtypes[type] : DTYPE_NONE;
    check_storage(table, tensor->dtype);
    tensor->axes = read_axes(table);
    tensor->value = read_constant(reader, table, tensor);
    if (dtype_is(tensor->dtype, CLASS_INTEGER))
        read_quantization(flat_child(table, TENSOR_QUANTIZATION), tensor);
    blame_end(&blame);
    return tensor;
}

static struct tflite_tensor *computed_tensor_at(const struct reader *reader,
                                                struct flat_vector list, size_t index) {
    struct tflite_tensor *tensor = tensor_at(reader, list, index);
    if (!tensor->value)
        refuse(reader->context, "the tensor '%s' is used, but nothing before has defined it",
               printable(reader->context, tensor->name));
    return tensor;
}

// Codes up to 127 were once kept in a byte, and files may have either field.
static const char *operator_name(const struct reader *reader, struct flat_table table) {
    struct context *context = reader->context;
    struct flat_table code =
        flat_table_at(reader->codes, (size_t)flat_integer(table, OPERATOR_CODE, DTYPE_UINT32, 0));
    int64_t small = flat_integer(code, CODE_SMALL_BUILTIN, DTYPE_INT8, 0);
    int64_t large = flat_integer(code, CODE_BUILTIN, DTYPE_INT32, 0);
    const char *name = tflite_builtin_name(context, small > large ? small : large);
    if (name && string_equal(name, "CUSTOM"))
        return format(context, "CUSTOM '%s'", printable(context, flat_string(code, CODE_CUSTOM)));
    return name ? name : format(context, "number %" PRId64, large);
}

static const struct tflite_operator *find_operator(const char *name) {
    const struct tflite_operator *const tables[] = {tflite_arithmetic, tflite_layers,
                                                    tflite_shapes};
    for (size_t i = 0; i < COUNT_OF(tables); i++)
        for (const struct tflite_operator *row = tables[i]; row->name; row++)
            if (string_equal(row->name, name))
                return row;
    return NULL;
}

static void refuse_unknown_operators(const struct reader *reader, struct flat_vector operators) {
    struct context *context = reader->context;
    struct table listed = {.context = context};
    struct text unknown = {.context = context};
    for (size_t i = 0; i < operators.count; i++) {
        const char *name = operator_name(reader, flat_table_at(operators, i));
        void **is_listed = table_slot(&listed, name, strlen(name));
        if (!*is_listed && !find_operator(name))
            text_add_item(&unknown, ", ", format(context, "%s (node %zu)", name, i));
        *is_listed = &listed;
    }
    if (unknown.size > 0)
        refuse(context,
               "kiln doesn't support these TFLite operators: %s\n"
               "  cut the model before them, or export it to ONNX",
               text_string(&unknown));
}

static void check_quantization(const struct translator *t, const struct tflite_tensor *output) {
    if (output->scales.count == 0 || t->row->quantization == TFLITE_ANY_WIDTH)
        return;
    if (dtype_size(output->dtype) > 1)
        refuse(t->context,
               "it computes on quantized %s, but kiln takes 8 bits\n  convert the model to int8",
               dtype_name(output->dtype));
    if (t->row->quantization == TFLITE_APPROXIMATE)
        warn(t->context, "kiln doesn't have TFLite's rounding for this operator, so results may "
                         "differ by a step");
}

static void read_operator(const struct reader *reader, struct flat_table table, size_t index) {
    struct context *context = reader->context;
    check_cancelled(context);
    struct translator t = {.graph = &reader->program->graph,
                           .context = context,
                           .row = find_operator(operator_name(reader, table)),
                           .options = flat_child(table, OPERATOR_OPTIONS)};
    struct flat_vector inputs = flat_numbers(table, OPERATOR_INPUTS, DTYPE_INT32);
    struct flat_vector outputs = flat_numbers(table, OPERATOR_OUTPUTS, DTYPE_INT32);
    t.origin = (struct origin){index, tensor_at(reader, outputs, 0)->name, t.row->name};
    struct blame blame;
    blame_phrase(context, &blame, origin_text(context, &t.origin));
    for (size_t i = 0; i < inputs.count; i++)
        push(context, &t.inputs,
             flat_number_at(inputs, i).integer == OMITTED ? NULL
                                                          : computed_tensor_at(reader, inputs, i));
    for (size_t i = 0; i < outputs.count; i++)
        push(context, &t.outputs, tensor_at(reader, outputs, i));
    check_quantization(&t, tensor_at(reader, outputs, 0));
    t.row->translate(&t);
    blame_end(&blame);
}

static struct declaration declare(const struct tflite_tensor *tensor) {
    struct declaration declaration = {tensor->name, tensor->dtype, true, tensor->axes};
    if (tensor->scales.count == 1)
        declaration.quantization =
            (struct quantization){tensor->scales.at[0], tensor->zero_points.at[0]};
    return declaration;
}

static void read_subgraph(const struct reader *reader, struct flat_table subgraph) {
    struct program *program = reader->program;
    struct context *context = reader->context;
    struct region *body = program->graph.body = NEW(context, struct region);
    struct flat_vector inputs = flat_numbers(subgraph, SUBGRAPH_INPUTS, DTYPE_INT32);
    struct flat_vector outputs = flat_numbers(subgraph, SUBGRAPH_OUTPUTS, DTYPE_INT32);
    struct flat_vector operators = flat_tables(subgraph, SUBGRAPH_OPERATORS);
    check_node_count(context, operators.count);
    refuse_unknown_operators(reader, operators);
    for (size_t i = 0; i < inputs.count; i++) {
        struct tflite_tensor *input = tensor_at(reader, inputs, i);
        input->value = value_new(&program->graph, DTYPE_NONE, (struct tuple){0});
        input->value->name = input->name;
        push(context, &body->parameters, input->value);
        push(context, &program->inputs, declare(input));
    }
    for (size_t i = 0; i < operators.count; i++)
        read_operator(reader, flat_table_at(operators, i), i);
    for (size_t i = 0; i < outputs.count; i++) {
        const struct tflite_tensor *output = computed_tensor_at(reader, outputs, i);
        push(context, &body->results, output->value);
        push(context, &program->outputs, declare(output));
    }
}

bool is_tflite(const struct compiler_file *file) {
    return file->size >= 8 && memcmp(file->bytes + 4, "TFL3", 4) == 0;
}

void import_tflite(struct program *program, const struct compiler_file *file) {
    struct context *context = program->context;
    const struct flat_file flat = {context, file->bytes, file->size};
    struct flat_table model = flat_root(&flat);
    int64_t version = flat_integer(model, MODEL_VERSION, DTYPE_UINT32, 0);
    if (version != SCHEMA_VERSION)
        refuse(context, "the model has version %" PRId64 " of TFLite's schema, but kiln reads %d",
               version, SCHEMA_VERSION);
    struct flat_vector subgraphs = flat_tables(model, MODEL_SUBGRAPHS);
    struct flat_table subgraph = flat_table_at(subgraphs, 0);
    struct reader reader = {program, context, flat_tables(model, MODEL_CODES),
                            flat_tables(model, MODEL_BUFFERS),
                            flat_tables(subgraph, SUBGRAPH_TENSORS)};
    reader.read = NEW_ARRAY(context, struct tflite_tensor *, reader.tensors.count);
    read_subgraph(&reader, subgraph);
    if (program->outputs.count == 0)
        refuse(context, "the model has no outputs");
    region_order(context, program->graph.body);
    if (subgraphs.count > 1)
        warn(context, "the model has %zu subgraphs, and kiln compiles the first", subgraphs.count);
    program->model_rounding = ROUNDING_TFLITE;
}
