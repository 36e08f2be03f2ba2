// Prints which definition each operator gets, and which others that one hides.
#include "server/compiler/linker/linker.h"

#include "server/compiler/operators/resolver.h"

// The sources after the winner's that would have had a definition.
static const char *hidden_text(const struct linkage *linkage, const struct need *need) {
    const struct onnx_operator *onnx = need->onnx;
    struct text text = {.context = linkage->program->context};
    for_each (library, linkage->program->libraries) {
        if (need->function && library != need->function->library && library_find(library, onnx))
            text_add_item(&text, ", ", library_text(library));
    }
    if (need->function && find_builtin(onnx->domain, onnx->type, onnx->opset))
        text_add_item(&text, ", ", "built-in");
    return text_string(&text);
}

struct text resolution_text(const struct linkage *linkage) {
    struct context *context = linkage->program->context;
    struct text text = {.context = context};
    text_add(&text, "operator\topset\tnodes\tfrom\tversion\thides\n");
    for_each (need, linkage->operators) {
        const struct onnx_operator *onnx = need->onnx;
        const struct definition *won = need->function ? &need->function->definition : need->builtin;
        text_add(&text, "%s%s%s\t%s\t%zu\t%s\t%s\t%s\n",
                 printable(context, qualified_name(context, onnx->domain, onnx->type)),
                 *onnx->overload ? ":" : "", printable(context, onnx->overload),
                 onnx->opset < 0 ? "" : format(context, "%" PRId64, onnx->opset), need->count,
                 need->function ? library_text(need->function->library)
                 : won          ? "built-in"
                                : "nowhere",
                 won && won->since > 0 ? format(context, "%d", won->since) : "",
                 hidden_text(linkage, need));
    }
    return text;
}
