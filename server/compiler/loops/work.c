// Estimates a kernel's work, by following one iteration of each loop at the largest sizes.
#include "server/compiler/loops/work.h"

#include <math.h>

// In simple instructions, of which a core finishes about four in a cycle. A grain takes a few
// microseconds: handing it to a spinning thread takes one, and its data must change caches.
enum { GRAIN = 24000, STORE_WORK = 12 };

struct sample {
    const struct kernel *kernel;
    int64_t *variables; // by id
};

static double code_work(const struct code *code) {
    if (!code)
        return 0;
    double work = code->kind == CODE_APPLY ? operation_cost(code->operation)
                                           : code->kind == CODE_LOAD || code->kind == CODE_DOT;
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        work += code_work(code->operands[i]);
    return work;
}

static double block_work(struct sample *sample, const struct block *block);

static double loop_work(struct sample *sample, const struct statement *loop) {
    int64_t first = loop->end ? expr_evaluate(loop->index, sample->variables) : 0;
    int64_t end = expr_evaluate(loop->end ? loop->end : sample->kernel->tasks, sample->variables);
    if (end <= first)
        return 0;
    sample->variables[loop->variable] = first + (end - first - 1) / 2;
    return (double)(end - first) * block_work(sample, &loop->body);
}

static double statement_work(struct sample *sample, const struct statement *statement) {
    switch (statement->kind) {
    case STATEMENT_FOR: return loop_work(sample, statement);
    case STATEMENT_IF:
        return fmax(block_work(sample, &statement->body),
                    block_work(sample, &statement->otherwise));
    case STATEMENT_BIND:
        if (statement->code->kind == CODE_INDEX)
            sample->variables[statement->variable] =
                expr_evaluate(statement->code->index, sample->variables);
        return 1;
    case STATEMENT_STORE: return STORE_WORK + code_work(statement->code);
    default: return code_work(statement->code);
    }
}

static double block_work(struct sample *sample, const struct block *block) {
    double work = 0;
    for_each (statement, *block)
        work += statement_work(sample, statement);
    return work;
}

// The element count of the largest operand whose size is known only in the run, or null.
static const struct expr *varying_count(struct context *context, const struct step *step) {
    const struct expr *largest = NULL;
    for_each (operand, step->operands) {
        const struct expr *count = shape_count(context, operand->shape);
        if (!expr_is_constant(count) && (!largest || count->high > largest->high))
            largest = count;
    }
    return largest;
}

const struct expr *step_grains(struct context *context, const struct step *step) {
    const struct kernel *kernel = step->kernel;
    if (!kernel || kernel->tasks->high < 2)
        return NULL;
    struct sample sample = {kernel, NEW_ARRAY(context, int64_t, kernel->variables.count)};
    int64_t grains = (int64_t)fmin(block_work(&sample, &kernel->body) / GRAIN, INT32_MAX);
    if (grains < 2)
        return NULL;
    // At smaller sizes the work is taken to shrink as that operand does.
    const struct expr *count = varying_count(context, step);
    if (!count)
        return expr_constant(context, grains);
    return count->high >= grains ? expr_over(count, count->high / grains)
                                 : expr_times(count, grains / count->high);
}
