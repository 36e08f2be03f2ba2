// Finds an operator's definition, and holds its attributes to it.
#include "server/compiler/operators/resolver.h"

#include "server/compiler/operators/definition.h"

#include <stdlib.h>

extern const struct definition activation_operators[];
extern const struct definition arithmetic_operators[];
extern const struct definition attention_operators[];
extern const struct definition block_format_operators[];
extern const struct definition branching_operators[];
extern const struct definition cast_operators[];
extern const struct definition causal_convolution_operators[];
extern const struct definition constant_operators[];
extern const struct definition convolution_operators[];
extern const struct definition determinant_operators[];
extern const struct definition einsum_operators[];
extern const struct definition feature_operators[];
extern const struct definition fused_attention_operators[];
extern const struct definition fused_normalization_operators[];
extern const struct definition fused_product_operators[];
extern const struct definition generator_operators[];
extern const struct definition indexing_operators[];
extern const struct definition linear_operators[];
extern const struct definition linear_attention_operators[];
extern const struct definition looping_operators[];
extern const struct definition loss_operators[];
extern const struct definition margin_operators[];
extern const struct definition microsoft_activation_operators[];
extern const struct definition microsoft_quantization_operators[];
extern const struct definition microsoft_quantized_layer_operators[];
extern const struct definition microsoft_quantized_product_operators[];
extern const struct definition microsoft_recurrent_operators[];
extern const struct definition ngram_operators[];
extern const struct definition normalization_operators[];
extern const struct definition overlap_operators[];
extern const struct definition packing_operators[];
extern const struct definition padding_operators[];
extern const struct definition pooling_operators[];
extern const struct definition quantization_operators[];
extern const struct definition quantized_product_operators[];
extern const struct definition range_operators[];
extern const struct definition recurrent_operators[];
extern const struct definition reduction_operators[];
extern const struct definition region_operators[];
extern const struct definition reshaping_operators[];
extern const struct definition resize_operators[];
extern const struct definition sampling_operators[];
extern const struct definition scanning_operators[];
extern const struct definition selection_operators[];
extern const struct definition sequence_operators[];
extern const struct definition simplified_normalization_operators[];
extern const struct definition slicing_operators[];
extern const struct definition softmax_operators[];
extern const struct definition spectral_operators[];
extern const struct definition tree_operators[];

// clang-format off
static const struct family families[] = {
    {"", activation_operators},
    {"", arithmetic_operators},
    {"", attention_operators},
    {"", block_format_operators},
    {"", branching_operators},
    {"", cast_operators},
    {"", causal_convolution_operators},
    {"", constant_operators},
    {"", convolution_operators},
    {"", determinant_operators},
    {"", einsum_operators},
    {"", generator_operators},
    {"", indexing_operators},
    {"", linear_operators},
    {"", linear_attention_operators},
    {"", looping_operators},
    {"", loss_operators},
    {"", ngram_operators},
    {"", normalization_operators},
    {"", overlap_operators},
    {"", packing_operators},
    {"", padding_operators},
    {"", pooling_operators},
    {"", quantization_operators},
    {"", quantized_product_operators},
    {"", range_operators},
    {"", recurrent_operators},
    {"", reduction_operators},
    {"", region_operators},
    {"", reshaping_operators},
    {"", resize_operators},
    {"", sampling_operators},
    {"", scanning_operators},
    {"", selection_operators},
    {"", sequence_operators},
    {"", simplified_normalization_operators},
    {"", slicing_operators},
    {"", softmax_operators},
    {"", spectral_operators},
    {"ai.onnx.ml", feature_operators},
    {"ai.onnx.ml", margin_operators},
    {"ai.onnx.ml", tree_operators},
    {"com.microsoft", fused_attention_operators},
    {"com.microsoft", fused_normalization_operators},
    {"com.microsoft", fused_product_operators},
    {"com.microsoft", microsoft_activation_operators},
    {"com.microsoft", microsoft_quantization_operators},
    {"com.microsoft", microsoft_quantized_layer_operators},
    {"com.microsoft", microsoft_quantized_product_operators},
    {"com.microsoft", microsoft_recurrent_operators},
};
// clang-format on

// A later opset may give an operator another meaning, so it is refused rather than guessed at.
static const struct domain domains[] = {
    {"", 29},
    {"ai.onnx.ml", 5},
    {"com.microsoft", 1},
};

const struct family *family_at(size_t index) {
    return index < COUNT_OF(families) ? &families[index] : NULL;
}

const struct domain *domain_at(size_t index) {
    return index < COUNT_OF(domains) ? &domains[index] : NULL;
}

static const char *domain_text(struct context *context, const char *domain) {
    return *domain ? printable(context, domain) : "ai.onnx";
}

static void check_opset(struct context *context, const struct onnx_operator *onnx) {
    const char *domain = domain_text(context, onnx->domain);
    if (onnx->opset < 0)
        refuse(context, "the model imports no opset of its domain '%s'", domain);
    for (size_t i = 0; i < COUNT_OF(domains); i++)
        if (string_equal(domains[i].name, onnx->domain) && onnx->opset > domains[i].newest_opset)
            refuse(context,
                   "opset %" PRId64
                   " of '%s' is newer than kiln knows\n  export the model with opset %" PRId64
                   " or older",
                   onnx->opset, domain, domains[i].newest_opset);
}

#define NO_STRINGS                                                                                \
    "an artifact allocates nothing, so it has no strings\n  process the text in the caller, and " \
    "pass numbers as an input"
#define NO_TRAINING                                                                               \
    "kiln compiles models for inference, not training\n  export the model without its gradients " \
    "and optimizer"

// What kiln leaves out on purpose. A null `types` stands for the whole domain.
static const struct exclusion {
    const char *domain, *types, *reason;
} exclusions[] = {
    {"", " Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike ",
     "an artifact keeps no state, so it has no random numbers\n"
     "  draw them in the caller, and pass them as an input"},
    {"", " RegexFullMatch StringConcat StringNormalizer StringSplit ", NO_STRINGS},
    {"ai.onnx.ml", " CategoryMapper DictVectorizer ", NO_STRINGS},
    {"com.microsoft", " Tokenizer ", NO_STRINGS},
    {"", " ImageDecoder ",
     "an artifact links no library, so it has no image codecs\n"
     "  decode the image in the caller, and pass its pixels as an input"},
    {"ai.onnx.preview.training", NULL, NO_TRAINING},
    {"ai.onnx.training", NULL, NO_TRAINING},
};

static _Noreturn void refuse_undefined(struct context *context, const struct onnx_operator *onnx) {
    const char *word = format(context, " %s ", onnx->type);
    for (size_t i = 0; i < COUNT_OF(exclusions); i++)
        if (string_equal(exclusions[i].domain, onnx->domain) &&
            (!exclusions[i].types || strstr(exclusions[i].types, word)))
            refuse(context, "this operator is out of scope: %s", exclusions[i].reason);
    refuse(context,
           "unknown operator '%s' in domain '%s'\n  export the model without it, or with a "
           "function that defines it",
           printable(context, onnx->type), domain_text(context, onnx->domain));
}

static const struct definition *find_definition(struct context *context,
                                                const struct onnx_operator *onnx) {
    const struct definition *best = NULL, *oldest = NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (!string_equal(families[i].domain, onnx->domain))
            continue;
        for (const struct definition *row = families[i].definitions; row->type; row++) {
            if (row->type[0] != onnx->type[0] || !string_equal(row->type, onnx->type))
                continue;
            best = row->since <= onnx->opset && (!best || row->since > best->since) ? row : best;
            oldest = !oldest || row->since < oldest->since ? row : oldest;
        }
    }
    if (!oldest)
        refuse_undefined(context, onnx);
    check_opset(context, onnx);
    if (!best)
        refuse(context,
               "kiln has this operator from opset %d on, but the model uses opset %" PRId64,
               oldest->since, onnx->opset);
    return best;
}

// One entry of a definition's `attributes`.
struct attribute_rule {
    const char *name;
    enum attribute_kind kind;
    const char *rest; // "", "!", "=value" or "=value*"
};

static struct attribute_rule read_rule(struct context *context, const char **text) {
    static const char letters[] = " fistgFISo";
    const char *colon = strchr(*text, ':');
    size_t rest = strcspn(colon + 2, " ");
    struct attribute_rule rule = {string_from_bytes(context, *text, (size_t)(colon - *text)),
                                  (enum attribute_kind)(strchr(letters, colon[1]) - letters),
                                  string_from_bytes(context, colon + 2, rest)};
    *text = colon + 2 + rest + (colon[2 + rest] == ' ');
    return rule;
}

static struct attribute default_attribute(struct context *context, struct attribute_rule rule) {
    struct attribute attribute = {.name = rule.name, .kind = rule.kind};
    const char *value = rule.rest + 1;
    if (rule.kind == ATTRIBUTE_INT)
        push(context, &attribute.ints, strtoll(value, NULL, 10));
    else if (rule.kind == ATTRIBUTE_FLOAT)
        push(context, &attribute.floats, strtof(value, NULL));
    else
        push(context, &attribute.strings, value);
    return attribute;
}

static bool is_same_as_none(const struct attribute *attribute, struct attribute_rule rule) {
    if (!strchr(rule.rest, '*'))
        return false;
    for_each (number, attribute->ints) {
        if (number != strtoll(rule.rest + 1, NULL, 10))
            return false;
    }
    return true;
}

static void check_kind(struct context *context, const struct attribute *attribute,
                       enum attribute_kind kind) {
    static const char *const kinds[] = {
        "nothing", "a float",          "an integer",         "a string",          "a tensor",
        "a graph", "a list of floats", "a list of integers", "a list of strings", "something else"};
    if (attribute->kind != kind)
        refuse(context, "its attribute '%s' should be %s, but is %s", attribute->name, kinds[kind],
               kinds[attribute->kind]);
}

// The attributes end up in the order of the definition's, whatever their order in the file.
static struct attributes settle_attributes(struct context *context,
                                           const struct onnx_operator *onnx) {
    struct attributes settled = {0};
    bool *is_known = NEW_ARRAY(context, bool, onnx->attributes.count);
    for (const char *rules = onnx->definition->attributes; *rules;) {
        struct attribute_rule rule = read_rule(context, &rules);
        const struct attribute *given = attribute_find(&onnx->attributes, rule.name);
        if (given) {
            is_known[given - onnx->attributes.at] = true;
            check_kind(context, given, rule.kind);
        }
        if (given && !is_same_as_none(given, rule))
            push(context, &settled, *given);
        else if (rule.rest[0] == '!')
            refuse(context, "it lacks the attribute '%s'", rule.name);
        else if (rule.rest[0] == '=' && !strchr(rule.rest, '*'))
            push(context, &settled, default_attribute(context, rule));
    }
    for (size_t i = 0; i < onnx->attributes.count; i++)
        if (!is_known[i])
            refuse(context, "its attribute '%s' is repeated, or unknown at opset %" PRId64,
                   printable(context, onnx->attributes.at[i].name), onnx->opset);
    return settled;
}

void resolve_operator(struct context *context, struct node *node) {
    struct onnx_operator *onnx = node->onnx;
    onnx->definition = find_definition(context, onnx);
    if (node->inputs.count > (size_t)onnx->definition->max_inputs)
        refuse(context, "it has %zu inputs, but takes at most %d at opset %" PRId64,
               node->inputs.count, onnx->definition->max_inputs, onnx->opset);
    onnx->attributes = settle_attributes(context, onnx);
}
