// The table of all built-in definitions, and of their domains.
#include "server/compiler/operators/definition.h"
#include "server/compiler/operators/resolver.h"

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
extern const struct definition reshaping_operators[];
extern const struct definition resize_operators[];
extern const struct definition roi_operators[];
extern const struct definition sampling_operators[];
extern const struct definition scanning_operators[];
extern const struct definition selection_operators[];
extern const struct definition sequence_operators[];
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
    {"", reshaping_operators},
    {"", resize_operators},
    {"", roi_operators},
    {"", sampling_operators},
    {"", scanning_operators},
    {"", selection_operators},
    {"", sequence_operators},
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

const struct domain *find_domain(const char *name) {
    for (size_t i = 0; i < COUNT_OF(domains); i++)
        if (string_equal(domains[i].name, name))
            return &domains[i];
    return NULL;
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
