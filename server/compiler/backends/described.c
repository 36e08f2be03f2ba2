// The back end of a description: its checks, and the lowering of a region to a call of the driver.
#include "server/compiler/backends/condition.h"

#include "server/compiler/base/table.h"
#include "server/compiler/operators/lowering.h"

// The schedule knows such a call by its node's offload, so there is no function.
static const struct routine driver_routine = {"driver"};

const struct description *description_of(const struct program *program) {
    const struct backend *backend = program->options.backend;
    return backend && backend->lower == lower_described_offload ? backend->details : NULL;
}

// The result of the step before, or null.
static const struct value *chained_value(const struct composite *composite, int step) {
    while (step-- > 0)
        if (composite->steps[step].node)
            return composite->steps[step].node->outputs.at[0];
    return NULL;
}

static void add_computed(struct context *context, struct values from, struct values *to) {
    for_each (value, from) {
        if (value && !value->is_folded)
            push(context, to, value);
    }
}

struct values selected_tensors(struct context *context, const struct composite *composite,
                               struct selector selector) {
    struct values tensors = {0};
    for (size_t i = 0; selector.kind == SELECT_ALL && i < MAX_PATTERN_STEPS; i++) {
        add_computed(context, composite->steps[i].inputs, &tensors);
        add_computed(context, composite->steps[i].outputs, &tensors);
    }
    const struct call *step = &composite->steps[selector.step];
    const struct values *side = selector.kind == SELECT_OUTPUT ? &step->outputs : &step->inputs;
    const struct value *left_out =
        selector.kind == SELECT_OTHER ? chained_value(composite, selector.step) : NULL;
    for (size_t i = 0; selector.kind != SELECT_ALL && i < side->count; i++)
        if (side->at[i] && side->at[i] != left_out &&
            (selector.position < 0 || (size_t)selector.position == i))
            push(context, &tensors, side->at[i]);
    return tensors;
}

// Whoever writes `Pad, Conv` doesn't mean a convolution with padded weights.
static void check_chain(struct context *context, const struct composite *composite) {
    for (int i = 0; i < MAX_PATTERN_STEPS; i++) {
        const struct node *node = composite->steps[i].node;
        const struct value *chained = node ? chained_value(composite, i) : NULL;
        if (chained && node->inputs.at[0] != chained &&
            !has_word("Add And Equal Max Mean Min Mul Or Sum Xor", node->onnx->type))
            refuse(context, "the result of the step before isn't the first input of %s",
                   node->onnx->type);
    }
}

static void check_quantized(struct context *context, const struct composite *composite) {
    const struct described_pattern *described = composite->pattern->details;
    for (int i = 0; i < MAX_PATTERN_STEPS; i++) {
        const struct node *node = composite->steps[i].node;
        if (node && (node->onnx->quantized != NULL) != described->is_quantized[i])
            refuse(context, "%s %s quantized", node->onnx->type,
                   node->onnx->quantized ? "is" : "isn't");
    }
}

void check_described_match(struct builder *b, const struct composite *composite) {
    const struct described_pattern *described = composite->pattern->details;
    check_quantized(b->context, composite);
    check_chain(b->context, composite);
    for_each (condition, description_of(b->program)->conditions)
        check_condition(b, condition, composite);
    for_each (condition, described->conditions)
        check_condition(b, condition, composite);
}

struct table *computed_values(struct context *context, const struct offload *offload) {
    struct table *computed = table_new(context);
    for_each (composite, offload->composites) {
        for (size_t i = 0; i < MAX_PATTERN_STEPS; i++)
            for_each (value, composite->steps[i].outputs)
                *table_slot(computed, &value, sizeof value) = value;
    }
    return computed;
}

static bool is_named_in(const struct strings *names, const struct composite *composite) {
    for_each (name, *names) {
        if (string_equal(name, composite->pattern->name))
            return true;
    }
    return false;
}

static bool reads_from_outside(struct context *context, const struct composite *composite,
                               const struct table *computed) {
    struct values tensors = selected_tensors(context, composite, (struct selector){SELECT_ALL});
    for_each (value, tensors) {
        if (!table_find(computed, &value, sizeof value))
            return true;
    }
    return false;
}

void check_described_offload(struct builder *b, const struct offload *offload) {
    const struct description *description = description_of(b->program);
    const struct table *computed = computed_values(b->context, offload);
    bool has_needed = description->needed.count == 0;
    for_each (composite, offload->composites) {
        has_needed |= is_named_in(&description->needed, composite);
        if (is_named_in(&description->never_first, composite) &&
            reads_from_outside(b->context, composite, computed))
            refuse(b->context, "its region would start with %s", composite->pattern->name);
    }
    if (has_needed)
        return;
    struct text needed = {.context = b->context};
    for_each (name, description->needed)
        text_add_item(&needed, " or ", name);
    refuse(b->context, "its region would have no %s", text_string(&needed));
}

struct laid_out laid_out_result(const struct description *description, struct value *value) {
    const struct axis_order *order = &description->layouts[value->shape.rank];
    return (struct laid_out){value, order->rank > 0 ? order : NULL};
}

struct laid_out laid_out_input(const struct description *description,
                               const struct composite *composite, int step, size_t position) {
    const struct described_pattern *described = composite->pattern->details;
    struct value *value = composite->steps[step].inputs.at[position];
    for (size_t i = 0; i < described->layouts.count; i++) {
        const struct input_layout *layout = &described->layouts.at[i];
        if (layout->input.step == step && (size_t)layout->input.position == position &&
            layout->order.rank == value->shape.rank)
            return (struct laid_out){value, &layout->order};
    }
    return value->is_folded ? (struct laid_out){value} : laid_out_result(description, value);
}

static void add_outside_reads(struct program *program, const struct composite *composite,
                              const struct table *computed, struct laid_out_list *reads) {
    const struct description *description = description_of(program);
    for (int step = 0; step < MAX_PATTERN_STEPS; step++) {
        for (size_t i = 0; i < composite->steps[step].inputs.count; i++) {
            const struct value *value = composite->steps[step].inputs.at[i];
            if (value && (!value->is_folded || description->passes_constants) &&
                !table_find(computed, &value, sizeof value))
                push(program->context, reads, laid_out_input(description, composite, step, i));
        }
    }
}

// Without merging, a driver may go by the pattern alone, so a value that is read twice comes twice.
struct laid_out_list driver_inputs(struct program *program, const struct offload *offload) {
    const struct table *computed = computed_values(program->context, offload);
    struct laid_out_list reads = {0}, inputs = {0};
    for_each (composite, offload->composites)
        add_outside_reads(program, composite, computed, &reads);
    struct table listed = {.context = program->context};
    for_each (read, reads) {
        void **slot = table_slot(&listed, &read, sizeof read);
        if (!*slot || !program->options.backend->merges)
            push(program->context, &inputs, read);
        *slot = read.value;
    }
    return inputs;
}

struct value *in_memory_order(struct builder *b, struct laid_out tensor) {
    struct value *value = lowered_form(tensor.value);
    return tensor.order ? transpose(b, value, tensor.order->axes) : value;
}

static struct value *in_onnx_order(struct builder *b, struct value *value,
                                   const struct axis_order *order) {
    int inverse[MAX_RANK];
    for (int axis = 0; order && axis < order->rank; axis++)
        inverse[order->axes[axis]] = axis;
    return order ? transpose(b, value, inverse) : value;
}

struct values lower_described_offload(struct builder *b, const struct offload *offload) {
    const struct description *description = description_of(b->program);
    struct laid_out_list reads = driver_inputs(b->program, offload);
    struct values inputs = {0}, results = {0};
    for_each (read, reads)
        push(b->context, &inputs, in_memory_order(b, read));
    struct LIST_OF(struct tensor_type) types = {0};
    for_each (output, offload->outputs) {
        const struct value *own = in_memory_order(b, laid_out_result(description, output));
        push(b->context, &types, (struct tensor_type){own->dtype, own->shape});
    }
    struct values outputs =
        call_routine(b, &driver_routine, inputs.at, inputs.count, types.at, types.count);
    outputs.at[0]->producer->offload = b->source->offload;
    for (size_t i = 0; i < outputs.count; i++)
        push(b->context, &results,
             in_onnx_order(b, outputs.at[i],
                           laid_out_result(description, offload->outputs.at[i]).order));
    return results;
}
