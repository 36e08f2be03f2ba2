// TFLite's convolutions, products, pools and resizes. Images have channels last.
#include "server/compiler/import/tflite/translator.h"

#include <math.h>

// The fields of the options. Those of all windows start alike.
enum { PADDING, STRIDE_WIDTH, STRIDE_HEIGHT };
enum { CONV_ACTIVATION = 3, DEPTHWISE_ACTIVATION = 4 }; // then come the dilations
enum { POOL_WIDTH = 3, POOL_HEIGHT, POOL_ACTIVATION };
enum { DENSE_ACTIVATION, DENSE_WEIGHTS_FORMAT, DENSE_KEEPS_AXES };
enum { NEAREST_ALIGNS_CORNERS, NEAREST_HALF_PIXEL, BILINEAR_ALIGNS_CORNERS, BILINEAR_HALF_PIXEL };

enum { PADDING_SAME };

static struct value *real_image(struct translator *t, size_t index) {
    return real_value(t, permuted(t, operand(t, index), TO_CHANNELS_FIRST));
}

static void finish_image(struct translator *t, struct value *real) {
    set_result(t, 0, transposed(t, stored_value(t, real), TO_CHANNELS_LAST));
}

static struct value *real_weights(struct translator *t, const struct tflite_tensor *weights) {
    if (weights->scales.count > 0 && t->outputs.at[0]->scales.count == 0)
        warn(t->context, "its weights alone are quantized. kiln computes it in float, where TFLite "
                         "also rounds the input");
    return real_value(t, weights);
}

// TFLite adds a quantized bias to the sums as it is, whatever scale it states. Null if omitted.
static struct value *real_bias(struct translator *t, size_t index, const struct tflite_tensor *x) {
    if (!has_operand(t, index))
        return NULL;
    struct tflite_tensor bias = *operand(t, index);
    if (x->scales.count == 1 && dtype_is(bias.dtype, CLASS_INTEGER)) {
        bias.scales = scaled(t, operand(t, 1)->scales, x->scales.at[0]);
        bias.zero_points.at = NEW_ARRAY(t->context, int64_t, bias.scales.count);
        bias.zero_points.count = bias.scales.count;
    }
    return real_value(t, &bias);
}

static struct value *with_strides(struct translator *t, struct value *y) {
    return with_ints(t, y, "strides",
                     INTEGERS(int_option(t, STRIDE_HEIGHT), int_option(t, STRIDE_WIDTH)));
}

static struct value *with_window(struct translator *t, struct value *y) {
    return with_string(t, with_strides(t, y), "auto_pad",
                       byte_option(t, PADDING) == PADDING_SAME ? "SAME_UPPER" : "VALID");
}

static void convolve(struct translator *t, struct integers weight_order, int64_t group_size,
                     size_t activation) {
    struct value *x = real_image(t, 0);
    struct value *weights = real_weights(t, permuted(t, operand(t, 1), weight_order));
    struct value *y = with_window(t, APPLY(t, "Conv", x, weights, real_bias(t, 2, operand(t, 0))));
    with_int(t, y, "group", fixed_size(t, operand(t, 0), 3) / (group_size > 0 ? group_size : 1));
    with_ints(t, y, "dilations",
              INTEGERS(flat_integer(t->options, activation + 2, DTYPE_INT32, 1),
                       flat_integer(t->options, activation + 1, DTYPE_INT32, 1)));
    finish_image(t, activated(t, y, activation));
}

static void translate_conv(struct translator *t) {
    convolve(t, TO_CHANNELS_FIRST, fixed_size(t, operand(t, 1), 3), CONV_ACTIVATION);
}

static void translate_depthwise(struct translator *t) {
    convolve(t, INTEGERS(3, 0, 1, 2), 1, DEPTHWISE_ACTIVATION);
}

// The inputs are the output's shape, the weights, the image and the bias. The padding is that of
// the convolution that would lead back from the output.
static void translate_transposed_conv(struct translator *t) {
    int64_t pads[4], extra[2];
    for (size_t axis = 0; axis < 2; axis++) {
        int64_t stride = int_option(t, STRIDE_HEIGHT - axis);
        if (stride < 1)
            refuse(t->context, "a stride of %" PRId64 " isn't positive", stride);
        int64_t taps = fixed_size(t, operand(t, 1), 1 + axis);
        int64_t size = fixed_size(t, t->outputs.at[0], 1 + axis);
        int64_t total =
            byte_option(t, PADDING) == PADDING_SAME ? taps - 1 - (size - 1) % stride : 0;
        pads[axis] = total > 0 ? total / 2 : 0;
        int64_t rest =
            (fixed_size(t, operand(t, 2), 1 + axis) - 1) * stride + taps - pads[axis] - size;
        pads[2 + axis] = rest > 0 ? rest : 0;
        extra[axis] = rest < 0 ? -rest : 0;
    }
    struct value *x = real_image(t, 2);
    struct value *weights = real_weights(t, permuted(t, operand(t, 1), INTEGERS(3, 0, 1, 2)));
    struct value *y = APPLY(t, "ConvTranspose", x, weights, real_bias(t, 3, operand(t, 2)));
    with_ints(t, with_strides(t, y), "pads", (struct integers){pads, COUNT_OF(pads)});
    with_ints(t, y, "output_padding", (struct integers){extra, COUNT_OF(extra)});
    finish_image(t, activated(t, y, CONV_ACTIVATION));
}

// The input's shape, with the last size replaced.
static struct value *shape_ending_in(struct translator *t, int64_t size) {
    struct value *leading = with_int(t, APPLY(t, "Shape", operand(t, 0)->value), "end", -1);
    return with_int(t, APPLY(t, "Concat", leading, int64_vector(t, INTEGERS(size))), "axis", 0);
}

static void translate_dense(struct translator *t) {
    if (byte_option(t, DENSE_WEIGHTS_FORMAT) != 0)
        refuse(t->context, "its weights are shuffled\n  convert the model with plain weights");
    struct tflite_tensor rows = *operand(t, 0);
    rows.value = reshaped(t, rows.value, INTEGERS(-1, fixed_size(t, operand(t, 1), 1)));
    struct value *x = real_value(t, &rows), *weights = real_weights(t, operand(t, 1));
    struct value *y =
        with_int(t, APPLY(t, "Gemm", x, weights, real_bias(t, 2, &rows)), "transB", 1);
    y = stored_value(t, activated(t, y, DENSE_ACTIVATION));
    if (byte_option(t, DENSE_KEEPS_AXES))
        y = APPLY(t, "Reshape", y, shape_ending_in(t, fixed_size(t, operand(t, 1), 0)));
    set_result(t, 0, y);
}

// The option of the same number says whether the matrices are transposed.
static const struct tflite_tensor *matrices(struct translator *t, size_t index) {
    const struct tflite_tensor *x = operand(t, index);
    int64_t rank = (int64_t)x->axes.count;
    if (!byte_option(t, index) || rank < 2)
        return x;
    struct integers order = {0};
    for (int64_t axis = 0; axis < rank; axis++)
        push(t->context, &order, axis < rank - 2 ? axis : 2 * rank - 3 - axis);
    return permuted(t, x, order);
}

static void translate_matmul(struct translator *t) {
    struct value *x = real_value(t, matrices(t, 0));
    set_result(t, 0, stored_value(t, APPLY(t, "MatMul", x, real_weights(t, matrices(t, 1)))));
}

static struct value *pooled(struct translator *t, struct value *real) {
    struct value *y = with_window(t, APPLY(t, t->row->type, real));
    return with_ints(t, y, "kernel_shape",
                     INTEGERS(int_option(t, POOL_HEIGHT), int_option(t, POOL_WIDTH)));
}

// TFLite pools the stored numbers, as if the input had the output's scale and zero point.
static void translate_pool(struct translator *t) {
    struct tflite_tensor x = *t->outputs.at[0];
    x.value = transposed(t, operand(t, 0)->value, TO_CHANNELS_FIRST);
    finish_image(t, activated(t, pooled(t, real_value(t, &x)), POOL_ACTIVATION));
}

// The root of the mean square, where ONNX's LpPool has that of the sum.
static void translate_l2_pool(struct translator *t) {
    struct value *x = real_image(t, 0);
    finish_image(t,
                 activated(t, APPLY(t, "Sqrt", pooled(t, APPLY(t, "Mul", x, x))), POOL_ACTIVATION));
}

static struct integers new_size(const struct translator *t) {
    struct integers size = operand_integers(t, 1);
    if (size.count != 2 || size.at[0] < 1 || size.at[1] < 1)
        refuse(t->context, "input 1 should be a positive height and width");
    return size;
}

static void translate_bilinear(struct translator *t) {
    const char *mode = byte_option(t, BILINEAR_HALF_PIXEL)       ? "half_pixel"
                       : byte_option(t, BILINEAR_ALIGNS_CORNERS) ? "align_corners"
                                                                 : "asymmetric";
    struct value *x = real_value(t, operand(t, 0));
    struct value *y = APPLY(t, "Resize", x, NULL, NULL, int64_vector(t, new_size(t)));
    with_ints(t, with_string(t, y, "mode", "linear"), "axes", INTEGERS(1, 2));
    set_result(t, 0, stored_value(t, with_string(t, y, "coordinate_transformation_mode", mode)));
}

// In float, as TFLite does it: ONNX's Resize takes the other neighbour at some ties.
static struct integers nearest_positions(const struct translator *t, int64_t from, int64_t to) {
    bool aligns = byte_option(t, NEAREST_ALIGNS_CORNERS);
    float scale = aligns && to > 1 ? (float)(from - 1) / (float)(to - 1) : (float)from / (float)to;
    float offset = byte_option(t, NEAREST_HALF_PIXEL) ? 0.5F : 0;
    struct integers positions = {NEW_ARRAY(t->context, int64_t, (size_t)to), (size_t)to};
    for (int64_t i = 0; i < to; i++) {
        int64_t position = (int64_t)(aligns ? roundf : floorf)(((float)i + offset) * scale);
        positions.at[i] = position < from ? position : from - 1;
    }
    return positions;
}

static void translate_nearest(struct translator *t) {
    struct value *y = operand(t, 0)->value;
    for (size_t axis = 1; axis <= 2; axis++) {
        struct integers positions =
            nearest_positions(t, fixed_size(t, operand(t, 0), axis), new_size(t).at[axis - 1]);
        y = with_int(t, APPLY(t, "Gather", y, int64_vector(t, positions)), "axis", (int64_t)axis);
    }
    set_result(t, 0, y);
}

const struct tflite_operator tflite_layers[] = {
    {"AVERAGE_POOL_2D", translate_pool, "AveragePool"},
    {"BATCH_MATMUL", translate_matmul},
    {"CONV_2D", translate_conv},
    {"DEPTHWISE_CONV_2D", translate_depthwise},
    {"FULLY_CONNECTED", translate_dense},
    {"L2_POOL_2D", translate_l2_pool, "AveragePool", TFLITE_APPROXIMATE},
    {"MAX_POOL_2D", translate_pool, "MaxPool"},
    {"RESIZE_BILINEAR", translate_bilinear},
    {"RESIZE_NEAREST_NEIGHBOR", translate_nearest, NULL, TFLITE_ANY_WIDTH},
    {"TRANSPOSE_CONV", translate_transposed_conv},
    {0},
};
