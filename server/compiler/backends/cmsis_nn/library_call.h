// Puts together the call of one of CMSIS-NN's functions, an argument at a time.
//
// The library takes int8. Where a model has uint8, tensors and zero points are 128 less.
#ifndef KILN_COMPILER_CMSIS_NN_LIBRARY_CALL_H
#define KILN_COMPILER_CMSIS_NN_LIBRARY_CALL_H

#include "server/compiler/backends/backend.h"
#include "server/compiler/backends/foreign.h"
#include "server/compiler/operators/fixed_point/fixed_point.h"

struct library_call {
    struct builder *builder;
    struct foreign_call call;
    struct values inputs;
    int64_t scratch_bytes;
};

// [batch, height, width, channel], as the library lays out everything.
struct dims {
    const struct expr *n;
    int64_t h, w, c;
};

struct library_call start_call(struct builder *b);
// The output has `shape` and is dense. It is returned as `dtype`.
struct value *finish_call(struct library_call *c, const char *function, struct tuple shape,
                          enum dtype dtype);

void pass_number(struct library_call *c, int64_t number);
void pass_size(struct library_call *c, const struct expr *size);
void pass_input(struct library_call *c, struct value *x);
void pass_output(struct library_call *c);
void pass_dims(struct library_call *c, struct dims dims);
// A cmsis_nn_context, with so many bytes in the workspace.
void pass_scratch(struct library_call *c, int64_t bytes);
// The multipliers and shifts, for each channel or for the tensor.
void pass_channel_scales(struct library_call *c, const struct weighting *weighting);
void pass_tensor_scale(struct library_call *c, const struct weighting *weighting);
void pass_bias(struct library_call *c, const struct weighting *weighting);

// Starts a struct, whose members the calls below set.
void pass_record(struct library_call *c, const char *type);
void set_number(struct library_call *c, const char *field, int64_t number);
void set_input(struct library_call *c, const char *field, struct value *x);
void set_offsets(struct library_call *c, const struct call *call);
void set_activation(struct library_call *c, struct range range);

// Refuses a size that is free, or too large for the library's counters of 16 bits.
int64_t small_size(struct builder *b, const struct expr *size);
// The same for a count of 32 bits, which may be free, but not 0.
const struct expr *checked_count(struct builder *b, struct tuple shape);

// The lowerings of the patterns. Each refuses what the library can't do, or does wrongly.
struct value *call_convolution(struct builder *b, const struct composite *composite);
struct value *call_average_pool(struct builder *b, const struct composite *composite);
struct value *call_max_pool(struct builder *b, const struct composite *composite);

#endif
