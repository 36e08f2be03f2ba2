// The table of targets, and the parsing of their names.
#include "server/compiler/ir/target.h"

#include "proto/cpu_features.h"
#include "server/compiler/base/text.h"

#include <stdlib.h>

enum { KIB = 1024 };

// A tile is one row, since its sums, pointers and operands share 8 or 14 registers.
#define CORTEX_M(flag, columns)                                             \
    .march = (flag), .lanes = 1, .tile_rows = 1, .tile_vectors = (columns), \
    .cache_bytes = 16 * KIB, .architecture = COMPILER_CORTEX_M, .is_bare_metal = true

// A tile's accumulators, one row of weights and a broadcast fill the vector registers: 15 of 16 on
// AVX2, 29 of 32 on AVX-512. For NEON, gcc loads every row's element first. SSE has no fused
// multiply-add, and needs registers for the products.
static const struct target targets[] = {
    {"generic", "portable C99", 0, NULL, 1, 4, 1, 256 * KIB, .array_lanes = 16},
    {"x86-64", "any x86-64 CPU, with SSE2", 1, "-march=x86-64", 4, 4, 2, 256 * KIB,
     COMPILER_X86_64},
    {"x86-64-v3", "AVX2 and FMA; may add +vnni", 3, "-march=x86-64-v3", 8, 6, 2, 512 * KIB,
     COMPILER_X86_64},
    {"x86-64-v4", "AVX-512; may add +vnni", 4, "-march=x86-64-v4", 16, 6, 4, 1024 * KIB,
     COMPILER_X86_64},
    {"aarch64", "any 64-bit Arm CPU, with NEON", 0, "-march=armv8-a", 4, 5, 4, 512 * KIB,
     COMPILER_AARCH64},
    {"cortex-m0plus", "C source for a bare-metal Cortex-M0+", CORTEX_M("-mcpu=cortex-m0plus", 2)},
    {"cortex-m4", "the same for a Cortex-M4", CORTEX_M("-mcpu=cortex-m4", 4)},
    {"cortex-m7", "the same for a Cortex-M7", CORTEX_M("-mcpu=cortex-m7", 4)},
    {"cortex-m33", "the same for a Cortex-M33", CORTEX_M("-mcpu=cortex-m33", 4)},
    {"cortex-m55", "the same for a Cortex-M55", CORTEX_M("-mcpu=cortex-m55", 4),
     .has_helium = true},
};

static const struct extension {
    const char *name;
    int x86_level;
    const char *feature;
} extensions[] = {
    {"vnni", 3, "avxvnni"},
    {"vnni", 4, "avx512vnni"},
};

const struct target *target_at(size_t index) {
    return index < COUNT_OF(targets) ? &targets[index] : NULL;
}

static const struct target *find_target(struct context *context, const char *name) {
    struct text known = {.context = context};
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (string_equal(targets[i].name, name))
            return &targets[i];
        text_add_item(&known, ", ", targets[i].name);
    }
    if (string_equal(name, "native"))
        refuse(context,
               "the daemon can't know the client's CPU, so 'native' is the client's to "
               "resolve\n  name one of %s",
               text_string(&known));
    refuse(context, "unknown target '%s'\n  the targets are %s", printable(context, name),
           text_string(&known));
}

static void add_extension(struct context *context, struct target *target, const char *name) {
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        if (string_equal(extensions[i].name, name) &&
            extensions[i].x86_level == target->x86_level) {
            push(context, &target->features, extensions[i].feature);
            push(context, &target->flags, format(context, "-m%s", extensions[i].feature));
            return;
        }
    }
    refuse(context, "target '%s' has no feature '%s'", target->name, printable(context, name));
}

static struct target *parse_one(struct context *context, const char *text) {
    size_t length = strcspn(text, "+");
    struct target *target = NEW(context, struct target);
    *target = *find_target(context, string_from_bytes(context, text, length));
    if (target->march)
        push(context, &target->flags, target->march);
    for (size_t i = 0; i < cpu_feature_count; i++)
        if (cpu_features[i].level > 0 && cpu_features[i].level <= target->x86_level)
            push(context, &target->features, cpu_features[i].name);
    if (text[length] == '+')
        add_extension(context, target, text + length + 1);
    target->name = text;
    return target;
}

// A better target has wider vectors, or else more features.
static int rank(const struct target *target) {
    return 1000 * target->lanes + (int)target->features.count;
}

static int best_first(const void *first, const void *second) {
    return rank(*(struct target *const *)second) - rank(*(struct target *const *)first);
}

static void check_companions(struct context *context, const struct target *a,
                             const struct target *b) {
    bool share_hosts = a->architecture == b->architecture ||
                       a->architecture == COMPILER_ANY_ARCHITECTURE ||
                       b->architecture == COMPILER_ANY_ARCHITECTURE;
    if (!string_equal(a->name, b->name) && (!share_hosts || a->is_bare_metal || b->is_bare_metal))
        refuse(context,
               "one artifact can't serve '%s' and '%s', which are different architectures\n"
               "  compile once for each",
               a->name, b->name);
}

const struct target *target_parse(struct context *context, const char *text) {
    struct LIST_OF(struct target *) list = {0};
    do {
        size_t length = strcspn(text, ",");
        struct target *target = parse_one(context, string_from_bytes(context, text, length));
        bool is_new = true;
        for_each (other, list) {
            check_companions(context, other, target);
            is_new &= !string_equal(other->name, target->name);
        }
        if (is_new)
            push(context, &list, target);
        text += length;
    } while (*text++);
    qsort(list.at, list.count, sizeof *list.at, best_first);
    for (size_t i = 0; i < list.count; i++) {
        list.at[i]->best = list.at[0];
        list.at[i]->fallback = i + 1 < list.count ? list.at[i + 1] : NULL;
    }
    return list.at[0];
}

const char *target_list_text(struct context *context, const struct target *target) {
    return target->fallback
               ? format(context, "%s,%s", target_list_text(context, target->fallback), target->name)
               : target->name;
}

bool target_has_feature(const struct target *target, const char *name) {
    for_each (feature, target->features) {
        if (string_equal(feature, name))
            return true;
    }
    return false;
}

int target_lanes(const struct target *target, enum dtype dtype) {
    return dtype_has_vectors(dtype) ? target->lanes : 1;
}

int target_sum_lanes(const struct target *target, enum dtype dtype) {
    return target->array_lanes > 0 && dtype != DTYPE_BOOL ? target->array_lanes
                                                          : target_lanes(target, dtype);
}
