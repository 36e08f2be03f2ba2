// Prints docs/operators.md from the operators' definitions.
#include "server/compiler/operators/definition.h"
#include "server/compiler/operators/resolver.h"

#include <stdio.h>

static const char introduction[] =
    "# Operators\n"
    "\n"
    "<!-- Generated from the definitions by `meson compile -C BUILD operators-doc`. -->\n"
    "\n"
    "An operator has the meaning that it had at the model's opset. Each row holds for a range of\n"
    "opsets, and lists the attributes that it takes: `name` is optional, `name=value` has a "
    "default,\n"
    "and **`name`** is required. [Models](models.md) has the limits that apply to all of them, "
    "and\n"
    "`kiln check` says whether a given model compiles.\n";

static int compare_rows(const struct definition *a, const struct definition *b) {
    int order = strcmp(a->type, b->type);
    return order ? order : a->since - b->since;
}

// The domain's rows in the order of their names and opsets. Null starts and ends that list.
static const struct definition *row_after(const struct domain *domain,
                                          const struct definition *previous) {
    const struct definition *next = NULL;
    for (size_t i = 0; family_at(i); i++) {
        if (!string_equal(family_at(i)->domain, domain->name))
            continue;
        for (const struct definition *row = family_at(i)->definitions; row->type; row++)
            if ((!previous || compare_rows(row, previous) > 0) &&
                (!next || compare_rows(row, next) < 0))
                next = row;
    }
    return next;
}

static void print_attributes(const char *rules) {
    for (const char *separator = ""; *rules; separator = ", ") {
        int name_size = (int)strcspn(rules, ":");
        const char *rest = rules + name_size + 2;
        int rest_size = (int)strcspn(rest, " ");
        bool has_default = *rest == '=' && rest[rest_size - 1] != '*';
        const char *bold = *rest == '!' ? "**" : "";
        printf("%s%s`%.*s%.*s`%s", separator, bold, name_size, rules, has_default ? rest_size : 0,
               rest, bold);
        rules = rest + rest_size + (rest[rest_size] == ' ');
    }
}

static void print_row(const struct definition *row, bool is_first, int64_t last_opset) {
    printf("| %s | %d", is_first ? row->type : "", row->since);
    if (last_opset > row->since)
        printf("–%" PRId64, last_opset);
    fputs(" | ", stdout);
    print_attributes(row->attributes);
    puts(" |");
}

static void print_domain(const struct domain *domain) {
    printf("\n## `%s`\n\n| Operator | Opsets | Attributes |\n|---|---|---|\n",
           *domain->name ? domain->name : "ai.onnx");
    bool is_first = true;
    for (const struct definition *row = row_after(domain, NULL), *next; row; row = next) {
        next = row_after(domain, row);
        bool is_last = !next || !string_equal(next->type, row->type);
        print_row(row, is_first, is_last ? domain->newest_opset : next->since - 1);
        is_first = is_last;
    }
}

int main(void) {
    fputs(introduction, stdout);
    for (size_t i = 0; domain_at(i); i++)
        print_domain(domain_at(i));
    return fflush(stdout) != 0 || ferror(stdout);
}
