// Prints the checks of the CPU, by which a run chooses among the targets.
#include "proto/cpu_features.h"
#include "server/compiler/print/print.h"

// One row for each CPUID register that the target's features are in.
static size_t add_cpu_needs(struct text *text, const struct target *target) {
    struct LIST_OF(struct cpu_feature) rows = {0};
    uint32_t *masks = NEW_ARRAY(text->context, uint32_t, target->features.count);
    for_each (name, target->features) {
        const struct cpu_feature *feature = cpu_feature_find(name, strlen(name));
        size_t row = 0;
        while (row < rows.count &&
               (rows.at[row].leaf != feature->leaf || rows.at[row].subleaf != feature->subleaf ||
                rows.at[row].reg != feature->reg))
            row++;
        if (row == rows.count)
            push(text->context, &rows, *feature);
        rows.at[row].saved_state |= feature->saved_state;
        masks[row] |= 1U << feature->bit;
    }
    text_line(text, "static const uint32_t needs[][5] = {");
    for (size_t i = 0; i < rows.count; i++)
        text_line(text, "{%#x, %u, %d, %#x, %#x},", rows.at[i].leaf, rows.at[i].subleaf,
                  rows.at[i].reg, masks[i], rows.at[i].saved_state);
    text_line(text, "};");
    return rows.count;
}

const char *print_cpu_check(const struct printer *variant) {
    const struct target *target = variant->program->options.target;
    struct text text = {.context = variant->context};
    if (target->features.count == 0)
        return "";
    text_line(&text, "static int cpu_fits%s(void) {", variant->suffix);
    size_t needs = add_cpu_needs(&text, target);
    text_line(&text, "static int verdict;");
    text_line(&text, "return kiln_cpu_has(needs, %zu, &verdict);", needs);
    text_line(&text, "}\n");
    return text_string(&text);
}

static const char *attempt_text(const struct printer *variant) {
    const struct target *target = variant->program->options.target;
    struct text text = {.context = variant->context, .depth = 1};
    if (target->features.count > 0)
        text_line(&text, "if (cpu_fits%s()) {", variant->suffix);
    text_line(&text, "if (KILN_HAS_FIELD(struct kiln_call, call, target) && call->target)");
    text_line(&text, "    *call->target = \"%s\";", target->name);
    text_line(&text, "return run_steps%s(call, size);", variant->suffix);
    if (target->features.count > 0)
        text_line(&text, "}");
    if (target->features.count > 0 && !variant->fallback)
        text_line(&text, "return KILN_RUN_UNSUPPORTED_CPU;");
    return text_string(&text);
}

const char *print_choice(const struct printer *printer) {
    struct text text = {.context = printer->context};
    text_add(&text, "static int run_best(const struct kiln_call *call, ptrdiff_t *size) {\n");
    for (const struct printer *variant = printer; variant; variant = variant->fallback)
        text_add(&text, "%s", if_available(variant, attempt_text(variant)));
    text_add(&text, "}\n\n");
    return text_string(&text);
}
