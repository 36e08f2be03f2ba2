// What the translations of TFLite's operators are written with.
#include "server/compiler/import/tflite/translator.h"

enum { OPSET = 21 };
enum activation { NO_ACTIVATION, RELU, RELU_N1_TO_1, RELU6 };

bool has_operand(const struct translator *t, size_t index) {
    return index < t->inputs.count && t->inputs.at[index];
}

struct tflite_tensor *operand(const struct translator *t, size_t index) {
    if (!has_operand(t, index))
        refuse(t->context, "input %zu is missing", index);
    return t->inputs.at[index];
}

struct integers operand_integers(const struct translator *t, size_t index) {
    const struct value *value = operand(t, index)->value;
    if (!value->is_constant || !dtype_is(value->dtype, CLASS_INTEGER))
        refuse(t->context, "input %zu should be a constant of integers", index);
    struct integers numbers = {0};
    for (size_t i = 0; i < (size_t)value->source_count; i++) {
        int64_t number = scalar_load(value->dtype, value->data, i).integer;
        if (number < INT32_MIN || number > INT32_MAX)
            refuse(t->context, "input %zu holds %" PRId64 ", which is no size", index, number);
        push(t->context, &numbers, number);
    }
    return numbers;
}

int64_t operand_integer(const struct translator *t, size_t index) {
    struct integers numbers = operand_integers(t, index);
    if (numbers.count != 1)
        refuse(t->context, "input %zu should be one number", index);
    return numbers.at[0];
}

int64_t fixed_size(const struct translator *t, const struct tflite_tensor *tensor, size_t axis) {
    if (axis >= tensor->axes.count || tensor->axes.at[axis].size < 0)
        refuse(t->context,
               "it needs a fixed size on axis %zu of '%s'\n  convert the model with fixed shapes",
               axis, printable(t->context, tensor->name));
    return tensor->axes.at[axis].size;
}

struct value *operand_as_int64(struct translator *t, size_t index) {
    return converted(t, operand(t, index)->value, DTYPE_INT64);
}

int64_t int_option(const struct translator *t, size_t field) {
    return flat_integer(t->options, field, DTYPE_INT32, 0);
}

int64_t byte_option(const struct translator *t, size_t field) {
    return flat_integer(t->options, field, DTYPE_UINT8, 0);
}

struct value *apply_operator(struct translator *t, const char *type, struct value *const *inputs,
                             size_t count) {
    struct node *node = node_new(t->context, NODE_OPERATOR);
    node->onnx = NEW(t->context, struct onnx_operator);
    *node->onnx = (struct onnx_operator){
        .domain = "", .type = type, .overload = "", .opset = OPSET, .origin = t->origin};
    while (count > 0 && !inputs[count - 1])
        count--;
    for (size_t i = 0; i < count; i++)
        push(t->context, &node->inputs, inputs[i]);
    node_add_output(t->context, node, value_new(t->graph, DTYPE_NONE, (struct tuple){0}));
    region_append(t->context, t->graph->body, node);
    return node->outputs.at[0];
}

static struct attribute *add_attribute(struct translator *t, struct value *y, const char *name,
                                       enum attribute_kind kind) {
    struct attributes *attributes = &y->producer->onnx->attributes;
    push(t->context, attributes, (struct attribute){.name = name, .kind = kind});
    return &attributes->at[attributes->count - 1];
}

struct value *with_int(struct translator *t, struct value *y, const char *name, int64_t number) {
    struct attribute *attribute = add_attribute(t, y, name, ATTRIBUTE_INT);
    push(t->context, &attribute->ints, number);
    return y;
}

struct value *with_ints(struct translator *t, struct value *y, const char *name,
                        struct integers numbers) {
    struct attribute *attribute = add_attribute(t, y, name, ATTRIBUTE_INTS);
    for_each (number, numbers)
        push(t->context, &attribute->ints, number);
    return y;
}

struct value *with_float(struct translator *t, struct value *y, const char *name, float number) {
    struct attribute *attribute = add_attribute(t, y, name, ATTRIBUTE_FLOAT);
    push(t->context, &attribute->floats, number);
    return y;
}

struct value *with_string(struct translator *t, struct value *y, const char *name,
                          const char *string) {
    struct attribute *attribute = add_attribute(t, y, name, ATTRIBUTE_STRING);
    push(t->context, &attribute->strings, string);
    return y;
}

static struct value *vector_constant(struct translator *t, enum dtype dtype, const void *elements,
                                     size_t count) {
    return constant_new(
        t->graph, dtype, tuple_of_numbers(t->context, &(int64_t){(int64_t)count}, 1),
        count > 0 ? duplicate(t->context, elements, count, dtype_size(dtype)) : NULL);
}

struct value *int64_vector(struct translator *t, struct integers numbers) {
    return vector_constant(t, DTYPE_INT64, numbers.at, numbers.count);
}

static struct value *scalar_constant(struct translator *t, enum dtype dtype, union scalar number) {
    void *element = allocate(t->context, 1, dtype_size(dtype));
    scalar_store(dtype, element, 0, number);
    return constant_new(t->graph, dtype, (struct tuple){0}, element);
}

struct value *float_constant(struct translator *t, float number) {
    return scalar_constant(t, DTYPE_FLOAT, (union scalar){.real = number});
}

struct value *integer_constant(struct translator *t, enum dtype dtype, int64_t number) {
    return scalar_constant(t, dtype,
                           dtype == DTYPE_FLOAT || dtype == DTYPE_DOUBLE
                               ? (union scalar){.real = (double)number}
                               : (union scalar){.integer = number});
}

struct value *transposed(struct translator *t, struct value *x, struct integers order) {
    return with_ints(t, APPLY(t, "Transpose", x), "perm", order);
}

struct value *reshaped(struct translator *t, struct value *x, struct integers shape) {
    return with_int(t, APPLY(t, "Reshape", x, int64_vector(t, shape)), "allowzero", 1);
}

struct value *converted(struct translator *t, struct value *x, enum dtype dtype) {
    return with_int(t, APPLY(t, "Cast", x), "to", dtype);
}

struct value *clipped(struct translator *t, struct value *x, float low, float high) {
    const struct tflite_tensor *output = t->outputs.at[0];
    enum dtype dtype = output->scales.count > 0 ? DTYPE_FLOAT : output->dtype;
    struct value *least = converted(t, float_constant(t, low), dtype);
    return APPLY(t, "Clip", x, least, converted(t, float_constant(t, high), dtype));
}

struct tflite_tensor *permuted(struct translator *t, const struct tflite_tensor *tensor,
                               struct integers order) {
    struct tflite_tensor *result = duplicate(t->context, tensor, 1, sizeof *tensor);
    result->value = transposed(t, tensor->value, order);
    for (size_t axis = 0; axis < order.count; axis++)
        result->axis = order.at[axis] == tensor->axis ? (int64_t)axis : result->axis;
    return result;
}

struct floats scaled(const struct translator *t, struct floats scales, float factor) {
    struct floats products = {0};
    for_each (scale, scales)
        push(t->context, &products, scale * factor);
    return products;
}

// QuantizeLinear or DequantizeLinear, with the tensor's parameters.
static struct value *with_quantization(struct translator *t, const char *type, struct value *x,
                                       const struct tflite_tensor *tensor) {
    size_t count = tensor->scales.count;
    if (count == 0)
        return x;
    if (count == 1) {
        struct value *scale = float_constant(t, tensor->scales.at[0]);
        return APPLY(t, type, x, scale,
                     integer_constant(t, tensor->dtype, tensor->zero_points.at[0]));
    }
    void *zero_points = allocate(t->context, count, dtype_size(tensor->dtype));
    for (size_t i = 0; i < count; i++)
        scalar_store(tensor->dtype, zero_points, i,
                     (union scalar){.integer = tensor->zero_points.at[i]});
    struct value *scales = vector_constant(t, DTYPE_FLOAT, tensor->scales.at, count);
    x = APPLY(t, type, x, scales, vector_constant(t, tensor->dtype, zero_points, count));
    return with_int(t, x, "axis", tensor->axis);
}

struct value *real_value(struct translator *t, const struct tflite_tensor *tensor) {
    return with_quantization(t, "DequantizeLinear", tensor->value, tensor);
}

struct value *stored_value(struct translator *t, struct value *real) {
    return with_quantization(t, "QuantizeLinear", real, t->outputs.at[0]);
}

struct value *activated(struct translator *t, struct value *real, size_t field) {
    switch (byte_option(t, field)) {
    case NO_ACTIVATION: return real;
    case RELU: return APPLY(t, "Relu", real);
    case RELU_N1_TO_1: return clipped(t, real, -1, 1);
    case RELU6: return clipped(t, real, 0, 6);
    default: refuse(t->context, "its fused activation should be none, RELU, RELU_N1_TO_1 or RELU6");
    }
}

void set_result(struct translator *t, size_t index, struct value *stored) {
    struct tflite_tensor *tensor = t->outputs.at[index];
    if (tensor->value)
        refuse(t->context, "the tensor '%s' is defined twice", printable(t->context, tensor->name));
    stored->name = stored->name ? stored->name : tensor->name;
    tensor->value = stored;
}
