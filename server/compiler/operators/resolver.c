// Finds an operator's definition, and holds its attributes to it.
#include "server/compiler/operators/resolver.h"

#include "server/compiler/library/library.h"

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
    if (onnx->opset < 0 && onnx->origin.place)
        refuse(context,
               "its function imports no opset of the domain '%s'\n"
               "  add one to the function's header, as in opset_import: [\"%s\": %d]",
               domain, printable(context, onnx->domain), *onnx->domain ? 1 : 21);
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

const char *reason_for_exclusion(struct context *context, const struct onnx_operator *onnx) {
    const char *word = format(context, " %s ", onnx->type);
    for (size_t i = 0; i < COUNT_OF(exclusions); i++)
        if (string_equal(exclusions[i].domain, onnx->domain) &&
            (!exclusions[i].types || strstr(exclusions[i].types, word)))
            return exclusions[i].reason;
    return NULL;
}

// The libraries' definitions of this name, none of which has the node's version and overload.
static const char *near_misses(const struct program *program, const struct onnx_operator *onnx) {
    struct context *context = program->context;
    struct text text = {.context = context};
    for_each (library, program->libraries) {
        struct functions namesakes = library_namesakes(library, onnx->domain, onnx->type);
        for_each (function, namesakes)
            text_add(&text, "\n  %s has %s", library_text(library),
                     function_text(context, function));
    }
    if (text.size == 0)
        return "\n  define it in a library and pass that with --lib, or export the model without "
               "it";
    if (*onnx->overload)
        text_add(&text, "\n  the node asks for the overload '%s'",
                 printable(context, onnx->overload));
    if (onnx->opset < 0)
        text_add(&text, "\n  no opset of its domain is imported");
    else
        text_add(&text, "\n  the opset imported for its domain is %" PRId64, onnx->opset);
    return text_string(&text);
}

static _Noreturn void refuse_undefined(const struct program *program,
                                       const struct onnx_operator *onnx) {
    struct context *context = program->context;
    const char *reason = reason_for_exclusion(context, onnx);
    if (reason)
        refuse(context, "this operator is out of scope: %s", reason);
    if (!find_builtin(onnx->domain, onnx->type, INT64_MAX))
        refuse(context, "unknown operator '%s' in domain '%s'%s", printable(context, onnx->type),
               domain_text(context, onnx->domain), near_misses(program, onnx));
    check_opset(context, onnx);
    int64_t since = onnx->opset;
    while (!find_builtin(onnx->domain, onnx->type, since))
        since++;
    refuse(context,
           "kiln has this operator from opset %" PRId64 " on, but the model uses opset %" PRId64,
           since, onnx->opset);
}

struct function *find_function(const struct program *program, const struct onnx_operator *onnx) {
    struct function *function = NULL;
    for (size_t i = 0; !function && i < program->libraries.count; i++)
        function = library_find(program->libraries.at[i], onnx);
    return function;
}

const struct definition *find_builtin(const char *domain, const char *type, int64_t opset) {
    const struct definition *best = NULL;
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        if (!string_equal(families[i].domain, domain))
            continue;
        for (const struct definition *row = families[i].definitions; row->type; row++)
            if (row->type[0] == type[0] && string_equal(row->type, type) && row->since <= opset &&
                (!best || row->since > best->since))
                best = row;
    }
    return best;
}

const struct definition *resolve_definition(const struct program *program,
                                            const struct onnx_operator *onnx) {
    const struct function *function = find_function(program, onnx);
    if (function)
        return &function->definition;
    const struct definition *builtin = find_builtin(onnx->domain, onnx->type, onnx->opset);
    if (!builtin)
        refuse_undefined(program, onnx);
    check_opset(program->context, onnx);
    return builtin;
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

void check_attribute_kind(struct context *context, const struct attribute *attribute,
                          enum attribute_kind kind) {
    static const char *const kinds[] = {
        "nothing", "a float",          "an integer",         "a string",          "a tensor",
        "a graph", "a list of floats", "a list of integers", "a list of strings", "something else"};
    if (attribute->kind != kind)
        refuse(context, "its attribute '%s' should be %s, but is %s",
               printable(context, attribute->name), kinds[kind], kinds[attribute->kind]);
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
            check_attribute_kind(context, given, rule.kind);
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

void adopt_definition(struct context *context, struct node *node,
                      const struct definition *definition) {
    struct onnx_operator *onnx = node->onnx;
    const struct function *function = definition->function;
    onnx->definition = definition;
    if (function) {
        check_operand_counts(context, function, node);
        onnx->attributes = settle_arguments(context, function, &onnx->attributes);
        onnx->type = definition->type;
        return;
    }
    if (node->inputs.count > (size_t)definition->max_inputs)
        refuse(context, "it has %zu inputs, but takes at most %d at opset %" PRId64,
               node->inputs.count, definition->max_inputs, onnx->opset);
    onnx->attributes = settle_attributes(context, onnx);
}

void resolve_operator(struct context *context, struct node *node) {
    const struct onnx_operator *onnx = node->onnx;
    adopt_definition(context, node, find_builtin(onnx->domain, onnx->type, onnx->opset));
}
