// Finds an operator's definition, or says why there is none.
#include "server/compiler/operators/resolver.h"

#include "server/compiler/library/library.h"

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
    const struct domain *known = find_domain(onnx->domain);
    if (known && onnx->opset > known->newest_opset)
        refuse(context,
               "opset %" PRId64
               " of '%s' is newer than kiln knows\n  export the model with opset %" PRId64
               " or older",
               onnx->opset, domain, known->newest_opset);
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
    {"", "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
     "an artifact keeps no state, so it has no random numbers\n"
     "  draw them in the caller, and pass them as an input"},
    {"", "RegexFullMatch StringConcat StringNormalizer StringSplit", NO_STRINGS},
    {"ai.onnx.ml", "CategoryMapper DictVectorizer", NO_STRINGS},
    {"com.microsoft", "Tokenizer", NO_STRINGS},
    {"", "ImageDecoder",
     "an artifact links no library, so it has no image codecs\n"
     "  decode the image in the caller, and pass its pixels as an input"},
    {"ai.onnx.preview.training", NULL, NO_TRAINING},
    {"ai.onnx.training", NULL, NO_TRAINING},
};

const char *reason_for_exclusion(const struct onnx_operator *onnx) {
    for (size_t i = 0; i < COUNT_OF(exclusions); i++)
        if (string_equal(exclusions[i].domain, onnx->domain) &&
            (!exclusions[i].types || has_word(exclusions[i].types, onnx->type)))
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
    const char *reason = reason_for_exclusion(onnx);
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
