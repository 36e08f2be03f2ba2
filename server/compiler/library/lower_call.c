// Lowers the calls of users' definitions: a tensor expression, and the two ends of a composite.
#include "server/compiler/library/environment.h"

static void bind_tensors(struct environment *e, struct strings names, struct values values,
                         bool are_known) {
    for (size_t i = 0; i < names.count; i++) {
        struct value *value = i < values.count ? values.at[i] : NULL;
        struct binding tensor = {names.at[i], BOUND_TENSOR, .is_omitted = !value && are_known};
        if (value)
            tensor = (struct binding){names.at[i],  BOUND_TENSOR, value->dtype,
                                      value->shape, true,         .value = value};
        if (value || !find_binding(e, names.at[i]))
            add_binding(e, tensor);
        e->real = tensor.dtype == DTYPE_DOUBLE ? DTYPE_DOUBLE : e->real;
    }
}

// Solves the call's relation. `outputs` is null while they aren't known.
static struct environment relate(struct builder *b, const struct call *call, struct values inputs,
                                 const struct values *outputs) {
    const struct onnx_operator *onnx = call->node->onnx;
    const struct function *function = onnx->definition->function;
    struct environment e = {b,
                            b->context,
                            function,
                            &onnx->attributes,
                            .real = DTYPE_FLOAT,
                            .elements = table_new(b->context)};
    bind_tensors(&e, function->inputs, inputs, true);
    bind_tensors(&e, function->outputs, outputs ? *outputs : (struct values){0}, outputs != NULL);
    solve_relation(&e, outputs != NULL);
    return e;
}

static struct value *give_outputs(struct call *call, struct values values) {
    size_t count = 0;
    for_each (value, values) {
        if (value)
            set_output(call, count++, value);
    }
    return first_output(call);
}

struct value *lower_entry(struct builder *b, struct call *call) {
    relate(b, call, call->inputs, NULL);
    return give_outputs(call, call->inputs);
}

struct value *lower_exit(struct builder *b, struct call *call) {
    size_t count = (size_t)call->node->onnx->definition->max_inputs;
    struct values inputs = {call->inputs.at, count};
    struct values results = {call->inputs.at + count, call->inputs.count - count};
    struct node shown = *call->node; // as the user wrote it, without the results among its inputs
    shown.inputs.count = count;
    struct blame blame;
    blame_node(b->context, &blame, &shown);
    relate(b, call, inputs, &results);
    // The pass `simplify` drops an operator that gives what it was given, and its checks with it.
    struct builder trial = builder_inside(b);
    relate(&trial, call, inputs, &results);
    for (size_t i = 0; trial.required->count > 0 && i < results.count; i++)
        results.at[i] = results.at[i] ? demand(b, results.at[i], DEMAND_NONE) : NULL;
    blame_end(&blame);
    return give_outputs(call, results);
}

struct value *lower_tensor_expression(struct builder *b, struct call *call) {
    struct environment e = relate(b, call, call->inputs, NULL);
    for_each (name, e.function->outputs)
        e.real = find_binding(&e, name)->dtype == DTYPE_DOUBLE ? DTYPE_DOUBLE : e.real;
    struct blame blame;
    blame_site(&e, &blame);
    for (size_t i = 0; i < e.function->assignments.count; i++)
        evaluate_assignment(&e, &e.function->assignments.at[i]);
    struct values outputs = {0};
    for_each (name, e.function->outputs) {
        push(b->context, &outputs, find_binding(&e, name)->value);
        if (!outputs.at[outputs.count - 1])
            refuse(b->context, "no statement defines the output '%s'", printable(b->context, name));
    }
    blame_end(&blame);
    relate(b, call, call->inputs, &outputs);
    return give_outputs(call, outputs);
}
