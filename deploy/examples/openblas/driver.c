// A driver for openblas.backend, which computes matrix products with OpenBLAS.
//
//     flags=$(pkg-config --cflags --libs kiln openblas)
//     cc -O2 -fPIC -shared driver.c -o libkiln-openblas.so $flags
//     kiln compile net.onnx --backend openblas.backend -o net.so
//     kiln run net.so x.npy -o results --driver ./libkiln-openblas.so
#include <cblas.h>
#include <kiln_driver.h>
#include <stdbool.h>
#include <string.h>

// Counts from the last axis. An axis that the tensor lacks has one element, as in broadcasting.
static size_t size_from_back(const struct kiln_operand *x, size_t axis) {
    return axis < x->rank ? x->shape[x->rank - 1 - axis] : 1;
}

static size_t matrix_count(const struct kiln_operand *x) {
    size_t count = 1;
    for (size_t axis = 2; axis < x->rank; axis++)
        count *= size_from_back(x, axis);
    return count;
}

// BLAS refuses a stride of 0, even between rows that are empty.
static int stride(size_t size) {
    return size > 0 ? (int)size : 1;
}

static void broadcast_bias(const struct kiln_operand *bias, const struct kiln_operand *y) {
    size_t bias_rows = size_from_back(bias, 1), bias_columns = size_from_back(bias, 0);
    const float *from = bias->data;
    float *to = y->data;
    for (size_t row = 0; row < y->shape[0]; row++)
        for (size_t column = 0; column < y->shape[1]; column++)
            *to++ = from[row % bias_rows * bias_columns + column % bias_columns];
}

// With one matrix on the right, all the matrices on the left are the rows of one product.
static void multiply(const struct kiln_operand *a, const struct kiln_operand *b, bool is_transposed,
                     float kept, const struct kiln_operand *y) {
    size_t count = b->rank > 2 ? matrix_count(b) : 1;
    size_t rows = size_from_back(y, 1) * (b->rank > 2 ? 1 : matrix_count(y));
    size_t depth = size_from_back(a, 0), columns = size_from_back(y, 0);
    for (size_t i = 0; i < count && rows * columns > 0; i++)
        cblas_sgemm(
            CblasRowMajor, CblasNoTrans, is_transposed ? CblasTrans : CblasNoTrans, (int)rows,
            (int)columns, (int)depth, 1, (const float *)a->data + i * rows * depth, stride(depth),
            (const float *)b->data + i * depth * columns, stride(is_transposed ? depth : columns),
            kept, (float *)y->data + i * rows * columns, stride(columns));
}

static int run(void *user, const struct kiln_region_call *call) {
    (void)user;
    bool is_transposed = strcmp(call->pattern, "gemm_transposed") == 0;
    if (!is_transposed && strcmp(call->pattern, "gemm") != 0 &&
        strcmp(call->pattern, "matmul") != 0)
        return 1;
    bool has_bias = call->input_count == 3;
    if (has_bias)
        broadcast_bias(&call->inputs[2], call->outputs);
    multiply(&call->inputs[0], &call->inputs[1], is_transposed, has_bias ? 1 : 0, call->outputs);
    return 0;
}

static const char *explain(void *user) {
    (void)user;
    return "it knows only the patterns of openblas.backend";
}

const struct kiln_driver *kiln_driver_open(const char *regions) {
    (void)regions;
    static const struct kiln_driver driver = {
        .abi = KILN_DRIVER_ABI,
        .size = sizeof driver,
        .backend = "openblas",
        .run = run,
        .explain = explain,
    };
    return &driver;
}
