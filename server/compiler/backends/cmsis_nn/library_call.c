// The arguments that CMSIS-NN's functions have in common.
#include "server/compiler/backends/cmsis_nn/library_call.h"

#include "server/compiler/operators/arranging.h"

// With Helium, the library loads whole vectors from the arrays that it has for each channel.
enum { HELIUM_OVERREAD = 3 };

#define INCLUDE "#include \"arm_nnfunctions.h\"\n"

static const char without_helium[] =
    INCLUDE "#ifdef ARM_MATH_MVEI\n"
            "#error \"with Helium, CMSIS-NN needs the buffers of --target cortex-m55\"\n"
            "#endif\n";

static bool has_helium(const struct library_call *c) {
    return c->builder->program->options.target->has_helium;
}

struct library_call start_call(struct builder *b) {
    struct library_call c = {b, {.success = "ARM_CMSIS_NN_SUCCESS"}};
    c.call.prelude = has_helium(&c) ? INCLUDE : without_helium;
    return c;
}

struct value *finish_call(struct library_call *c, const char *function, struct tuple shape,
                          enum dtype dtype) {
    struct builder *b = c->builder;
    struct routine *routine = NEW(b->context, struct routine);
    *routine = (struct routine){.name = function,
                                .foreign = duplicate(b->context, &c->call, 1, sizeof c->call)};
    const struct tensor_type outputs[] = {{DTYPE_INT8, shape},
                                          {DTYPE_INT8, {1, {size_of(b, c->scratch_bytes)}}}};
    struct values results = call_routine(b, routine, c->inputs.at, c->inputs.count, outputs,
                                         c->scratch_bytes > 0 ? 2 : 1);
    return from_signed(b, results.at[0], dtype);
}

// To the last record if it names a field, and otherwise to the call.
static void add_argument(struct library_call *c, struct foreign_argument argument) {
    struct foreign_arguments *list = &c->call.arguments;
    list = argument.field ? &list->at[list->count - 1].members : list;
    push(c->builder->context, list, argument);
}

static void set_size(struct library_call *c, const char *field, const struct expr *size) {
    add_argument(c, (struct foreign_argument){ARGUMENT_NUMBER, field, size});
}

void set_number(struct library_call *c, const char *field, int64_t number) {
    set_size(c, field, size_of(c->builder, number));
}

void set_input(struct library_call *c, const char *field, struct value *x) {
    add_argument(c, (struct foreign_argument){ARGUMENT_TENSOR, field, .position = c->inputs.count});
    push(c->builder->context, &c->inputs, x);
}

void pass_number(struct library_call *c, int64_t number) {
    set_number(c, NULL, number);
}

void pass_size(struct library_call *c, const struct expr *size) {
    set_size(c, NULL, size);
}

void pass_input(struct library_call *c, struct value *x) {
    set_input(c, NULL, x);
}

void pass_output(struct library_call *c) {
    add_argument(c, (struct foreign_argument){ARGUMENT_TENSOR, .is_output = true});
}

void pass_record(struct library_call *c, const char *type) {
    add_argument(c, (struct foreign_argument){ARGUMENT_RECORD, .type = type});
}

void pass_dims(struct library_call *c, struct dims dims) {
    pass_record(c, "cmsis_nn_dims");
    set_size(c, "n", dims.n);
    set_number(c, "h", dims.h);
    set_number(c, "w", dims.w);
    set_number(c, "c", dims.c);
}

void pass_scratch(struct library_call *c, int64_t bytes) {
    c->scratch_bytes = bytes;
    pass_record(c, "cmsis_nn_context");
    if (bytes > 0)
        add_argument(c, (struct foreign_argument){ARGUMENT_TENSOR, "buf", NULL, true, 1});
    set_number(c, "size", bytes);
}

static struct value *for_each_channel(struct library_call *c, const int32_t *numbers,
                                      size_t channels) {
    size_t count = channels + (has_helium(c) ? HELIUM_OVERREAD : 0);
    int32_t *padded = NEW_ARRAY(c->builder->context, int32_t, count);
    return constant_vector(c->builder, DTYPE_INT32,
                           memcpy(padded, numbers, channels * sizeof *numbers), count);
}

void pass_channel_scales(struct library_call *c, const struct weighting *weighting) {
    pass_record(c, "cmsis_nn_per_channel_quant_params");
    set_input(c, "multiplier", for_each_channel(c, weighting->multipliers, weighting->channels));
    set_input(c, "shift", for_each_channel(c, weighting->shifts, weighting->channels));
}

void pass_tensor_scale(struct library_call *c, const struct weighting *weighting) {
    pass_record(c, "cmsis_nn_per_tensor_quant_params");
    set_number(c, "multiplier", weighting->multipliers[0]);
    set_number(c, "shift", weighting->shifts[0]);
}

void pass_bias(struct library_call *c, const struct weighting *weighting) {
    pass_dims(c, (struct dims){size_of(c->builder, 1), 1, 1, (int64_t)weighting->channels});
    pass_input(c, for_each_channel(c, weighting->bias, weighting->channels));
}

void set_offsets(struct library_call *c, const struct call *call) {
    set_number(c, "input_offset", input_offset(call, 0));
    set_number(c, "output_offset", output_offset(call));
}

void set_activation(struct library_call *c, struct range range) {
    set_number(c, "activation.min", range.min);
    set_number(c, "activation.max", range.max);
}

int64_t small_size(struct builder *b, const struct expr *size) {
    if (!expr_is_constant(size))
        refuse(b->context, "a size other than the batch is free");
    if (size->constant < 0 || size->constant > INT16_MAX)
        refuse(b->context, "a size of %s is outside the library's range", expr_text(size));
    return size->constant;
}

const struct expr *checked_count(struct builder *b, struct tuple shape) {
    const struct expr *count = shape_count(b->context, shape);
    if (count->low < 1 || shape_max_count(shape) > INT32_MAX)
        refuse(b->context, "a tensor may be empty, or too large for the library");
    return count;
}
