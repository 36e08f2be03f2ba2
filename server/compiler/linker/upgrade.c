// Carries a node of a standard operator to a later opset.
//
// ONNX gives a model and its functions one opset between them, though each states its own.
#include "server/compiler/linker/linker.h"

#include "server/compiler/operators/resolver.h"

// From `since` on, later versions of these only gain attributes, inputs and types, but for `moved`.
static const struct continuity {
    const char *types;
    int since;
    const char *moved;
} continuities[] = {
    {"ArgMax ArgMin AveragePool Cast CastLike DepthToSpace DequantizeLinear GatherND LpPool "
     "MaxPool MeanVarianceNormalization QuantizeLinear Range Reshape ScatterElements ScatterND "
     "Shape SpaceToDepth",
     1},
    {"BatchNormalization GRU Gemm LSTM RNN", 7},
    {"TopK", 10},
    {"Pad Resize", 11},
    {"ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
     "ReduceSum ReduceSumSquare Squeeze Unsqueeze",
     1, "axes"},
    {"Split", 2, "split"},
};

static const struct continuity *continuity_of(const struct onnx_operator *onnx) {
    for (size_t i = 0; !*onnx->domain && i < COUNT_OF(continuities); i++)
        if (has_word(continuities[i].types, onnx->type) && onnx->opset >= continuities[i].since)
            return &continuities[i];
    return NULL;
}

static size_t count_fields(struct message message, uint32_t number) {
    size_t count = 0;
    while (message_find(&message, number))
        count++;
    return count;
}

// Before opset 13 these flatten their input at the axis, which over the last changes nothing.
static bool is_softmax_of_last_axis(struct message node, const struct onnx_operator *onnx) {
    if (*onnx->domain || !has_word("Hardmax LogSoftmax Softmax", onnx->type) ||
        !message_find(&node, NODE_ATTRIBUTE))
        return false;
    struct message axis = field_message(&node, "AttributeProto");
    return message_find(&axis, FIELD_INT) && field_integer(&axis) == -1;
}

struct upgrade plan_upgrade(struct linkage *linkage, struct message node,
                            const struct function *holder, const struct onnx_operator *onnx,
                            int64_t opset) {
    struct context *context = node.context;
    const struct definition *later = find_builtin(onnx->domain, onnx->type, opset);
    struct upgrade upgrade = {0};
    if (later == find_builtin(onnx->domain, onnx->type, onnx->opset) ||
        is_softmax_of_last_axis(node, onnx))
        return upgrade;
    const struct continuity *continuity = continuity_of(onnx);
    const char *known = format(context, " %s", later->attributes);
    bool is_kept = continuity != NULL;
    for (struct message rest = node; is_kept && message_find(&rest, NODE_ATTRIBUTE);) {
        const char *name = string_field(field_message(&rest, "AttributeProto"), FIELD_NAME);
        if (continuity->moved && string_equal(name, continuity->moved))
            upgrade.moved = name;
        else
            is_kept = strstr(known, format(context, " %s:", name));
    }
    if (!is_kept)
        refuse(context,
               "it is written for opset %" PRId64 ", and differs in opset %" PRId64
               ", which the linked model needs\n"
               "  export the model and its libraries with one opset, or use onnx.version_converter",
               onnx->opset, opset);
    unsigned presence =
        upgrade.moved ? attribute_presence(linkage, node, holder, upgrade.moved) : OMITTED;
    if (presence == (GIVEN | OMITTED))
        refuse(context,
               "its attribute '%s' is an input in opset %" PRId64
               ", which the linked model needs, and only some calls of its function give it\n"
               "  give it in every call, or declare a default for it",
               upgrade.moved, opset);
    upgrade.is_dropped = presence != GIVEN;
    if (strstr(known, " num_outputs:") && upgrade.is_dropped && count_fields(node, NODE_INPUT) == 1)
        upgrade.num_outputs = count_fields(node, NODE_OUTPUT);
    return upgrade;
}
