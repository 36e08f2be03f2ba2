// Computes analyses on demand, and keeps their results for as long as they hold.
#include "server/compiler/analyses/analysis.h"

#include "server/compiler/base/text.h"

struct analysis_cache {
    const void *results[ANALYSIS_COUNT];
    unsigned foreseen;
    const char *last_pass;
    const struct analysis *reader; // the one being computed
};

static const struct analysis *const table[ANALYSIS_COUNT] = {
#define ANALYSIS(NAME, name) &name##_analysis,
#include "server/compiler/analyses/table.h"
#undef ANALYSIS
};

const struct analysis *analysis_at(int index) {
    return table[index];
}

static struct analysis_cache *cache_of(struct program *program) {
    if (!program->analyses) {
        program->analyses = NEW(program->context, struct analysis_cache);
        program->analyses->last_pass = "";
    }
    return program->analyses;
}

static const void *compute(struct program *program, int index) {
    struct analysis_cache *cache = cache_of(program);
    const struct analysis *analysis = table[index], *outer = cache->reader;
    if (analysis->needs >> index)
        defect(program->context, "the analysis '%s' is listed before one that it needs",
               analysis->name);
    if (analysis->is_lasting && !string_equal(analysis->after, cache->last_pass))
        defect(program->context, "the analysis '%s' wasn't computed after the pass '%s'",
               analysis->name, analysis->after);
    check_cancelled(program->context);
    cache->reader = analysis;
    const void *result = analysis->compute(program);
    cache->reader = outer;
    return result;
}

const void *analysis_result(struct program *program, unsigned analysis) {
    struct analysis_cache *cache = cache_of(program);
    int index = __builtin_ctz(analysis);
    if (cache->reader && !(cache->reader->needs & analysis))
        defect(program->context, "the analysis '%s' reads '%s' without declaring it",
               cache->reader->name, table[index]->name);
    if (!cache->results[index])
        cache->results[index] = compute(program, index);
    return cache->results[index];
}

void analysis_foresee(struct program *program, unsigned analyses) {
    for (int index = ANALYSIS_COUNT; index-- > 0;)
        analyses |= analyses >> index & 1 ? table[index]->needs : 0;
    cache_of(program)->foreseen |= analyses;
}

void analysis_compute(struct program *program, unsigned analyses) {
    for (int index = 0; index < ANALYSIS_COUNT; index++)
        if (analyses >> index & 1)
            analysis_result(program, 1U << index);
}

// A result may point into those that it was computed from, so it goes when they do.
void analysis_end_pass(struct program *program, const char *pass, unsigned preserved) {
    struct analysis_cache *cache = cache_of(program);
    cache->last_pass = pass;
    unsigned outdated = 0;
    for (int index = 0; index < ANALYSIS_COUNT; index++) {
        const struct analysis *analysis = table[index];
        if (analysis->is_lasting || ((preserved >> index & 1) && !(analysis->needs & outdated)))
            continue;
        outdated |= 1U << index;
        cache->results[index] = NULL;
    }
    for (int index = 0; index < ANALYSIS_COUNT; index++)
        if (table[index]->is_lasting && string_equal(table[index]->after, pass))
            analysis_compute(program, cache->foreseen & 1U << index);
}

void analysis_recheck(struct program *program, unsigned analyses) {
    const struct analysis_cache *cache = cache_of(program);
    for (int index = 0; index < ANALYSIS_COUNT; index++) {
        const struct analysis *analysis = table[index];
        if (!(analyses >> index & 1) || !cache->results[index])
            continue;
        if (!analysis->agrees || !analysis->agrees(cache->results[index], compute(program, index)))
            defect(program->context, "the pass '%s' claims to preserve the analysis '%s', %s",
                   cache->last_pass, analysis->name,
                   analysis->agrees ? "but changed its result" : "which can't compare results");
    }
}
