// Wraps the code of each target, so that one file of C source can hold that of several.
#include "proto/cpu_features.h"
#include "server/compiler/base/table.h"
#include "server/compiler/print/embedded.h"
#include "server/compiler/print/print.h"

#include <ctype.h>
#include <stdio.h>

// C source that falls back on `generic` must build anywhere, so it may leave the other targets out.
static const char *availability(const struct printer *variant) {
    const struct target *target = variant->program->options.target, *last = target;
    while (last->fallback)
        last = last->fallback;
    if (!variant->is_source || target->architecture == last->architecture)
        return NULL;
    return target->architecture == COMPILER_X86_64 ? "defined(__GNUC__) && defined(__x86_64__)"
                                                   : "defined(__GNUC__) && defined(__aarch64__)";
}

const char *if_available(const struct printer *variant, const char *code) {
    const char *condition = availability(variant);
    return condition ? format(variant->context, "#if %s\n%s#endif\n", condition, code) : code;
}

// Adds the names that `section` defines to `own`, if it uses one that is there already.
static bool inherit(struct table *own, const struct runtime_section *section) {
    bool depends = false;
    size_t length;
    for (const char *at = section->text; (at = c_find_word(at, &length)); at += length)
        depends |= table_find(own, at, length) != NULL;
    if (!depends)
        return false;
    *table_slot(own, section->name, strlen(section->name)) = own;
    for (const char *at = section->text; (at = strstr(at, "#define "));) {
        at = c_find_word(at + strlen("#define "), &length);
        *table_slot(own, at, length) = own;
    }
    return true;
}

// The runtime's sections that `kernels` needs and that depend on the vectors' width.
static const char *vector_runtime(const struct printer *variant, const char *kernels,
                                  struct table *own) {
    struct table needed = c_needed_names(variant->context, kernels);
    struct text text = {.context = variant->context};
    *table_slot(own, "KILN_LANES", strlen("KILN_LANES")) = own;
    text_add(&text, "#define KILN_LANES %d\n\n", variant->program->options.target->lanes);
    for (const struct runtime_section *section = runtime_sections;
         section < runtime_sections + runtime_section_count; section++)
        if (inherit(own, section) && table_find(&needed, section->name, strlen(section->name)))
            text_add(&text, "%s\n", section->text);
    return text_string(&text);
}

// The length of the test for one of the target's features that `code` starts with, or 0.
static size_t feature_test_length(const struct target *target, const char *code) {
    for_each (feature, target->features) {
        char test[64];
        int length = snprintf(test, sizeof test, "defined(__%s__)", feature);
        for (char *at = strchr(test, '_'); *at; at++)
            *at = (char)toupper((unsigned char)*at);
        if (strncmp(code, test, (size_t)length) == 0)
            return (size_t)length;
    }
    return 0;
}

// Adds the variant's suffix to its `own` names. It also answers the preprocessor's tests for the
// target's features, since clang's pragma enables them without defining their macros.
static void add_specialized(struct text *text, const struct printer *variant, const char *code,
                            const struct table *own) {
    size_t length;
    for (const char *word; (word = c_find_word(code, &length)); code = word + length) {
        size_t test = strncmp(word, "defined(", strlen("defined(")) == 0
                          ? feature_test_length(variant->program->options.target, word)
                          : 0;
        text_add_bytes(text, code, (size_t)(word - code) + (test > 0 ? 0 : length));
        text_add(text, "%s", test > 0 ? "1" : table_find(own, word, length) ? variant->suffix : "");
        length = test > 0 ? test : length;
    }
    text_add(text, "%s", code);
}

// The features with registers of their own are those that kernels need, and that compilers name as
// the table does.
static const char *vector_features(struct context *context, const struct target *target) {
    struct text features = {.context = context};
    for_each (name, target->features) {
        if (cpu_feature_find(name, strlen(name))->saved_state != 0)
            text_add_item(&features, ",", name);
    }
    return text_string(&features);
}

const char *wrap_for_target(const struct printer *variant, const char *kernels) {
    struct context *context = variant->context;
    const struct target *target = variant->program->options.target;
    const char *features = vector_features(context, target);
    struct table own = {.context = context};
    struct text text = {.context = context};
    text_add(&text, "/* ---- For %s ---- */\n\n", target->name);
    if (*features)
        text_add(
            &text,
            "#ifdef __clang__\n"
            "#pragma clang attribute push(__attribute__((target(\"%s\"))), apply_to = function)\n"
            "#else\n#pragma GCC push_options\n#pragma GCC target(\"%s\")\n#endif\n\n",
            features, features);
    add_specialized(&text, variant, vector_runtime(variant, kernels, &own), &own);
    add_specialized(&text, variant, kernels, &own);
    if (*features)
        text_add(&text, "#ifdef __clang__\n#pragma clang attribute pop\n"
                        "#else\n#pragma GCC pop_options\n#endif\n\n");
    return text_string(&text);
}
