// The pass `quantize`: turns dequantize, operator, quantize into one quantized operator.
//
// An operator that only moves elements needs no such form: it goes in front of the dequantization,
// and moves the integers.
#include "server/compiler/analyses/uses.h"
#include "server/compiler/operators/fixed_point/fixed_point.h"
#include "server/compiler/passes/passes.h"
#include "server/compiler/primitives/evaluate.h"

#include <math.h>

// These and the maximum give the same result before and after a dequantization.
static const char moves[] =
    "DepthToSpace Expand Flatten Gather GlobalMaxPool MaxPool Reshape Slice "
    "SpaceToDepth Split Squeeze Tile Transpose Unsqueeze";
static const char products[] = "Conv ConvTranspose Gemm MatMul";

// An operand as it is stored. Without a scale, that is as it is used.
struct operand {
    struct value *values;
    struct quantizer quantizer;
};

struct rewriter {
    struct builder builder;
    const size_t *uses; // by value
};

static bool is_standard(const struct node *node) {
    return node && node->onnx && !node->onnx->quantized && !*node->onnx->domain &&
           node->regions.count == 0;
}

static bool is_standard_among(const struct node *node, const char *types) {
    return is_standard(node) && has_word(types, node->onnx->type);
}

static bool is_type(const struct node *node, const char *type) {
    return node && node->onnx && !node->onnx->quantized && string_equal(node->onnx->type, type);
}

// Of a QuantizeLinear or DequantizeLinear between float and integers, if constants describe it.
static struct quantizer read_quantizer(struct context *context, const struct node *node,
                                       const struct value *reals, const struct value *integers) {
    struct quantizer quantizer = {node->inputs.at[1], node_input(node, 2), -1};
    struct value *scale = quantizer.scale, *zero_point = quantizer.zero_point;
    if (reals->dtype != DTYPE_FLOAT || !dtype_is(integers->dtype, CLASS_INTEGER) ||
        scale->dtype != DTYPE_FLOAT || !scale->is_folded ||
        (zero_point && !zero_point->is_folded) || int_attribute_or(node, "block_size", 0) ||
        int_attribute_or(node, "precision", 0))
        return (struct quantizer){0};
    if (has_only_element(scale) && (!zero_point || has_only_element(zero_point))) {
        double size = only_element(context, scale).real;
        return size > 0 && isfinite(size) ? quantizer : (struct quantizer){0};
    }
    int64_t axis = int_attribute_or(node, "axis", 0);
    quantizer.axis = (int)(axis < 0 ? axis + reals->shape.rank : axis);
    return quantizer;
}

static struct operand operand_of(struct builder *b, struct value *x);

// A rearrangement of a dequantized constant is one too, if it leaves the scales' axis whole.
static struct operand rearranged_constant(struct builder *b, struct value *x) {
    const struct view *map = x->producer->view;
    struct operand inner = operand_of(b, x->producer->inputs.at[0]);
    int *axis = &inner.quantizer.axis;
    if (!inner.quantizer.scale)
        return (struct operand){x};
    if (*axis >= 0) {
        const struct expr *along = map->source.at[*axis];
        if (along->kind != EXPR_VARIABLE || x->shape.at[along->id] != inner.values->shape.at[*axis])
            return (struct operand){x};
        *axis = along->id;
    }
    inner.values = view(b, inner.values, x->shape, map->source);
    return inner;
}

// The DequantizeLinear that gives x, or null. `simplify` has replaced a dequantized constant by its
// recipe, which still names the operator.
static const struct node *dequantization_of(const struct value *x) {
    const struct node *node = x->producer && x->is_folded ? x->producer->source : x->producer;
    if (!node || !is_type(node, "DequantizeLinear"))
        return NULL;
    return !x->is_folded || (node->outputs.at[0]->image == x && node->inputs.at[0]->is_folded)
               ? node
               : NULL;
}

static struct operand operand_of(struct builder *b, struct value *x) {
    const struct node *recipe = x && x->is_folded ? x->producer : NULL;
    if (recipe && recipe->kind == NODE_VIEW && !recipe->view->padded_axes)
        return rearranged_constant(b, x);
    const struct node *node = x ? dequantization_of(x) : NULL;
    if (!node)
        return (struct operand){x};
    struct quantizer quantizer = read_quantizer(b->context, node, x, node->inputs.at[0]);
    return (struct operand){quantizer.scale ? node->inputs.at[0] : x, quantizer};
}

static bool is_per_tensor(struct quantizer quantizer) {
    return quantizer.scale && quantizer.axis < 0;
}

static struct values copy_of(struct context *context, struct values values) {
    return (struct values){duplicate(context, values.at, values.count, sizeof *values.at),
                           values.count, values.count};
}

// Gives `node` the operator and inputs of another.
static void become(struct context *context, struct node *node, const struct node *other) {
    node->onnx = duplicate(context, other->onnx, 1, sizeof *other->onnx);
    node->inputs = copy_of(context, other->inputs);
}

static void become_identity(struct context *context, struct node *node, struct value *x) {
    node->onnx = duplicate(context, node->onnx, 1, sizeof *node->onnx);
    node->onnx->domain = "";
    node->onnx->type = "Identity";
    node->onnx->opset = 1;
    node->onnx->attributes = (struct attributes){0};
    node->inputs = (struct values){0};
    push(context, &node->inputs, x);
    resolve_operator(context, node);
}

static bool only_moves(const struct node *node) {
    if (is_standard_among(node, "Resize Upsample")) {
        const struct attributes *attributes = &node->onnx->attributes;
        const struct attribute *mapping =
            attribute_find(attributes, "coordinate_transformation_mode");
        return string_equal(attribute_find(attributes, "mode")->strings.at[0], "nearest") &&
               !(mapping && string_equal(mapping->strings.at[0], "tf_crop_and_resize"));
    }
    return is_standard_among(node, moves) && (node->outputs.count == 1 || is_type(node, "Split"));
}

// Appends the node, and then a dequantization of each output.
static bool move_integers(struct builder *b, struct node *node) {
    const struct node *dequantization = dequantization_of(node->inputs.at[0]);
    struct operand x = operand_of(b, node->inputs.at[0]);
    if (!dequantization || !is_per_tensor(x.quantizer) || !dtype_is_native(x.values->dtype))
        return false;
    struct values reals = node->outputs;
    node->inputs.at[0] = x.values;
    node->outputs = (struct values){0};
    region_append(b->context, b->region, node);
    for_each (real, reals) {
        struct node *after = node_new(b->context, NODE_OPERATOR);
        become(b->context, after, dequantization);
        after->inputs.at[0] = value_new(&b->program->graph, x.values->dtype, real->shape);
        node_add_output(b->context, node, after->inputs.at[0]);
        node_add_output(b->context, after, real);
        region_append(b->context, b->region, after);
    }
    return true;
}

// The operator that computes x, if nothing else needs its result.
static const struct node *sole_producer(const struct rewriter *r, const struct value *x) {
    const struct node *node = value_computer(x);
    return is_standard(node) && node->outputs.count == 1 && r->uses[x->id] == 1 ? node : NULL;
}

// NaN if it isn't a constant.
static double clip_bound(struct context *context, const struct node *clip, const char *name,
                         size_t index, double none) {
    const struct attribute *attribute = attribute_find(&clip->onnx->attributes, name);
    struct value *bound = node_input(clip, index);
    if (!bound)
        return attribute ? attribute->floats.at[0] : none;
    return has_only_element(bound) ? only_element(context, bound).real : NAN;
}

// Returns what x was before a Relu or Clip, whose range it notes.
static struct value *fold_activation(const struct rewriter *r, struct value *x,
                                     struct quantized_operator *quantized) {
    const struct node *node = sole_producer(r, x);
    struct context *context = r->builder.context;
    bool is_clip = is_type(node, "Clip");
    double low = is_clip ? clip_bound(context, node, "min", 1, -INFINITY) : 0;
    double high = is_clip ? clip_bound(context, node, "max", 2, INFINITY) : INFINITY;
    if ((!is_clip && !is_type(node, "Relu")) || isnan(low) || isnan(high))
        return x;
    quantized->low = low;
    quantized->high = high;
    return node->inputs.at[0];
}

// If `sum` adds a constant row to a MatMul's result, that MatMul with the row as its third input.
static const struct node *fold_bias(const struct rewriter *r, const struct node *sum) {
    for (size_t i = 0; is_type(sum, "Add") && i < 2; i++) {
        struct value *product = sum->inputs.at[i], *bias = sum->inputs.at[1 - i];
        const struct node *node = sole_producer(r, product);
        if (!is_type(node, "MatMul") || !bias->is_folded || bias->shape.rank > 1 ||
            !tuple_equal(product->shape, sum->outputs.at[0]->shape))
            continue;
        struct node *biased = node_new(r->builder.context, NODE_OPERATOR);
        become(r->builder.context, biased, node);
        push(r->builder.context, &biased->inputs, bias);
        return biased;
    }
    return sum;
}

// Weights alone don't count: with float activations, there is nothing to do in integers.
static bool reads_integers(struct builder *b, const struct node *node) {
    for_each (x, node->inputs) {
        if (x && !x->is_folded && operand_of(b, x).quantizer.scale)
            return true;
    }
    return false;
}

static void make_quantized(struct builder *b, struct node *node,
                           struct quantized_operator quantized) {
    quantized.inputs = NEW_ARRAY(b->context, struct quantizer, node->inputs.count);
    for (size_t i = 0; i < node->inputs.count; i++) {
        struct operand x = operand_of(b, node->inputs.at[i]);
        node->inputs.at[i] = x.values;
        quantized.inputs[i] = x.quantizer;
    }
    node->onnx->quantized = duplicate(b->context, &quantized, 1, sizeof quantized);
}

static int64_t zero_point_of(struct context *context, struct quantizer quantizer) {
    return quantizer.zero_point ? only_element(context, quantizer.zero_point).integer : 0;
}

// Floats hold bytes and their products with a scale closely enough to give them back.
static bool undoes(struct context *context, const struct node *node, struct quantizer output,
                   struct operand x) {
    return is_per_tensor(x.quantizer) && x.values->dtype == node->outputs.at[0]->dtype &&
           dtype_size(x.values->dtype) == 1 &&
           only_element(context, output.scale).real ==
               only_element(context, x.quantizer.scale).real &&
           zero_point_of(context, output) == zero_point_of(context, x.quantizer);
}

// Where kernels are cached, none may depend on two scales being equal, and a requantization fuses
// into its neighbour. A back end or a microcontroller would run it as a layer.
static bool may_compare_scales(const struct program *program) {
    return program->options.backend || program->options.target->is_bare_metal ||
           rounds_as_tflite(program);
}

// Turns a QuantizeLinear into the quantized form of what computes its input.
static void absorb_producer(struct rewriter *r, struct node *node) {
    struct builder *b = &r->builder;
    struct value *x = node->inputs.at[0];
    struct quantized_operator quantized = {
        .output = read_quantizer(b->context, node, x, node->outputs.at[0]),
        .low = -INFINITY,
        .high = INFINITY};
    if (!is_per_tensor(quantized.output))
        return;
    if (may_compare_scales(b->program) &&
        undoes(b->context, node, quantized.output, operand_of(b, x))) {
        become_identity(b->context, node, operand_of(b, x).values);
        return;
    }
    x = fold_activation(r, x, &quantized);
    const struct node *producer =
        fold_squared_difference(b->program, fold_bias(r, sole_producer(r, x)));
    if (operand_of(b, x).quantizer.scale)
        become_identity(b->context, node, x);
    else if (producer && !is_type(producer, "DequantizeLinear") && reads_integers(b, producer))
        become(b->context, node, producer);
    else
        return;
    make_quantized(b, node, quantized);
}

static void bypass_identities(struct node *node) {
    for (size_t i = 0; i < node->inputs.count; i++) {
        const struct node *producer =
            node->inputs.at[i] ? value_computer(node->inputs.at[i]) : NULL;
        if (is_standard(producer) && is_type(producer, "Identity"))
            node->inputs.at[i] = producer->inputs.at[0];
    }
}

void quantize_operators(struct program *program) {
    struct region *body = program->graph.body;
    struct nodes nodes = body->nodes;
    struct rewriter r = {builder_for(program, body), analysis_uses(program)->count};
    struct builder *b = &r.builder;
    body->nodes = (struct nodes){0};
    for_each (node, nodes) {
        check_cancelled(b->context);
        bypass_identities(node);
        respell_qlinear_operator(b, node);
        if (is_type(node, "QuantizeLinear"))
            absorb_producer(&r, node);
        if (!only_moves(node) || !move_integers(b, node))
            region_append(b->context, body, node);
    }
    graph_prune(&program->graph);
    // A product is worth doing in integers even if its result stays a float.
    for_each (node, body->nodes) {
        if (is_standard_among(node, products) && reads_integers(b, node))
            make_quantized(b, node,
                           (struct quantized_operator){.low = -INFINITY, .high = INFINITY});
    }
    graph_prune(&program->graph);
}
