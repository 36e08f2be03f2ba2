// Evaluates the nodes that a constant depends on, in order, holding few results at a time.
#include "server/compiler/primitives/evaluate.h"

// Results this small stay, since shapes are asked for again and again.
enum { MAX_KEPT_BYTES = 1024 };

struct pending {
    struct node *node;
    size_t next_input;
};

// Lists the nodes to compute. Each one's `mark` counts the uses of its outputs among them.
static struct nodes plan_evaluation(struct context *context, struct node *root) {
    struct nodes order = {0};
    struct LIST_OF(struct pending) stack = {0};
    push(context, &stack, (struct pending){root, 0});
    while (stack.count > 0) {
        struct pending *top = &stack.at[stack.count - 1];
        if (top->next_input == top->node->inputs.count) {
            push(context, &order, top->node);
            stack.count--;
            continue;
        }
        const struct value *input = top->node->inputs.at[top->next_input++];
        if (!input->data && input->producer->mark++ == 0)
            push(context, &stack, (struct pending){input->producer, 0});
    }
    return order;
}

static void *allocate_result(struct context *context, const struct value *result) {
    size_t size = value_max_bytes(context, result), limit = (size_t)limits_of(context)->folded_size;
    if (size > limit)
        refuse(context,
               "computing a constant takes %zu bytes, past the daemon's max-folded-size of %zu",
               size, limit);
    return block_allocate(context, size, 1);
}

static void compute(struct context *context, const struct node *node) {
    check_cancelled(context);
    struct blame blame;
    blame_node(context, &blame, node);
    void **blocks = NEW_ARRAY(context, void *, node->outputs.count);
    for (size_t i = 0; i < node->outputs.count; i++)
        blocks[i] = allocate_result(context, node->outputs.at[i]);
    evaluate_node(context, node, blocks);
    for (size_t i = 0; i < node->outputs.count; i++)
        node->outputs.at[i]->data = blocks[i];
    blame_end(&blame);
}

static void release_input(struct context *context, struct value *input) {
    struct node *node = input->producer;
    if (!node || node->mark == 0 || --node->mark > 0 || node->outputs.count > 1)
        return;
    if (value_max_bytes(context, input) > MAX_KEPT_BYTES) {
        block_free(context, (void *)input->data);
        input->data = NULL;
    }
}

struct evaluation {
    struct context *context;
    struct nodes order;
};

static void compute_all(void *argument) {
    const struct evaluation *evaluation = argument;
    for_each (node, evaluation->order) {
        compute(evaluation->context, node);
        for_each (input, node->inputs)
            release_input(evaluation->context, input);
    }
}

void *evaluate(struct context *context, struct value *constant) {
    size_t size = value_max_bytes(context, constant);
    if (constant->data)
        return memcpy(block_allocate(context, size, 1), constant->data, size);
    struct evaluation evaluation = {context, plan_evaluation(context, constant->producer)};
    // A caller may go on after a refusal, so the marks must end at 0 in any case.
    const char *fault = context_catch_refusal(context, compute_all, &evaluation);
    for_each (node, evaluation.order)
        node->mark = 0;
    if (fault)
        unwind(context, COMPILER_REFUSED, fault);
    void *elements = (void *)constant->data;
    constant->data = NULL;
    return elements;
}

const void *constant_data(struct context *context, struct value *constant) {
    if (!constant->data)
        constant->data = evaluate(context, constant);
    return constant->data;
}

bool has_only_element(const struct value *value) {
    return value->is_folded && shape_is_single(value->shape);
}

union scalar only_element(struct context *context, struct value *constant) {
    return scalar_load(constant->dtype, constant_data(context, constant), 0);
}
