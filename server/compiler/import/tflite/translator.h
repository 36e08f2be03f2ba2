// Translates TFLite's operators into ONNX's.
//
// One that computes on quantized tensors becomes DequantizeLinear, the float operator and
// QuantizeLinear, as in a QDQ model. One that only moves elements works on the integers.
#ifndef KILN_COMPILER_TFLITE_TRANSLATOR_H
#define KILN_COMPILER_TFLITE_TRANSLATOR_H

#include "server/compiler/base/text.h"
#include "server/compiler/import/flatbuffer.h"
#include "server/compiler/ir/program.h"

struct tflite_tensor {
    const char *name;
    enum dtype dtype;
    struct declared_axes axes;
    struct floats scales; // none unless it is quantized; else one, or one for each along `axis`
    struct integers zero_points;
    int64_t axis;
    struct value *value; // null until something has computed it
};

struct tflite_tensors LIST_OF(struct tflite_tensor *);

// How an operator treats quantized tensors.
enum tflite_quantization {
    TFLITE_EXACT,       // 8 bits, with the very results of TFLite's kernel
    TFLITE_APPROXIMATE, // 8 bits, where kiln's rounding isn't that of TFLite's kernel
    TFLITE_ANY_WIDTH,
};

struct translator {
    struct graph *graph;
    struct context *context;
    // Of the operator at work.
    const struct tflite_operator *row;
    struct origin origin;
    struct flat_table options;
    struct tflite_tensors inputs, outputs; // omitted inputs are null
};

// A row of a table that ends with one that is all zero.
struct tflite_operator {
    const char *name;
    void (*translate)(struct translator *t);
    const char *type; // ONNX's operator, for the rows that share a function
    enum tflite_quantization quantization;
};

extern const struct tflite_operator tflite_arithmetic[], tflite_layers[], tflite_shapes[];

// The name in TFLite's schema, or null for a code that is newer than kiln.
const char *tflite_builtin_name(struct context *context, int64_t code);

// The operator's tensors and options.

// Refuses if it is omitted.
struct tflite_tensor *operand(const struct translator *t, size_t index);
bool has_operand(const struct translator *t, size_t index);
// These refuse an operand that is computed.
struct integers operand_integers(const struct translator *t, size_t index);
int64_t operand_integer(const struct translator *t, size_t index);
// Refuses a size that is free.
int64_t fixed_size(const struct translator *t, const struct tflite_tensor *tensor, size_t axis);
// An operand as int64, as ONNX takes sizes and indices.
struct value *operand_as_int64(struct translator *t, size_t index);
int64_t int_option(const struct translator *t, size_t field);
int64_t byte_option(const struct translator *t, size_t field);

// The tensor with its axes in another order.
struct tflite_tensor *permuted(struct translator *t, const struct tflite_tensor *tensor,
                               struct integers order);
struct floats scaled(const struct translator *t, struct floats scales, float factor);
// What the tensor's elements stand for.
struct value *real_value(struct translator *t, const struct tflite_tensor *tensor);
// The reverse, for the first output.
struct value *stored_value(struct translator *t, struct value *real);
// Applies the fused activation that the options have at `field`.
struct value *activated(struct translator *t, struct value *real, size_t field);
void set_result(struct translator *t, size_t index, struct value *stored);

// ONNX's operators, as of opset 21.

struct value *apply_operator(struct translator *t, const char *type, struct value *const *inputs,
                             size_t count);
#define APPLY(t, type, ...)                                  \
    apply_operator(t, type, (struct value *[]){__VA_ARGS__}, \
                   sizeof((struct value *[]){__VA_ARGS__}) / sizeof(struct value *))
#define INTEGERS(...)                            \
    ((struct integers){(int64_t[]){__VA_ARGS__}, \
                       sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t)})

// These give the operator that computes y an attribute, and return y.
struct value *with_int(struct translator *t, struct value *y, const char *name, int64_t number);
struct value *with_ints(struct translator *t, struct value *y, const char *name,
                        struct integers numbers);
struct value *with_float(struct translator *t, struct value *y, const char *name, float number);
struct value *with_string(struct translator *t, struct value *y, const char *name,
                          const char *string);

struct value *transposed(struct translator *t, struct value *x, struct integers order);
struct value *reshaped(struct translator *t, struct value *x, struct integers shape);
struct value *converted(struct translator *t, struct value *x, enum dtype dtype);
struct value *clipped(struct translator *t, struct value *x, float low, float high);
struct value *float_constant(struct translator *t, float number);
struct value *integer_constant(struct translator *t, enum dtype dtype, int64_t number);
struct value *int64_vector(struct translator *t, struct integers numbers);

#define TO_CHANNELS_FIRST INTEGERS(0, 3, 1, 2)
#define TO_CHANNELS_LAST INTEGERS(0, 2, 3, 1)

#endif
