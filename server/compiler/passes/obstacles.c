// Collects and reports obstacles, and finds the part of a graph that they leave intact.
#include "server/compiler/passes/obstacles.h"

#include "server/compiler/base/text.h"

enum { MAX_LISTED_REPEATS = 100 };

struct obstacle *add_obstacle(struct program *program, const char *message) {
    struct obstacle *obstacle = NEW(program->context, struct obstacle);
    obstacle->message = message;
    push(program->context, &program->obstacles, obstacle);
    return obstacle;
}

bool try_step(struct program *program, void (*step)(void *), void *argument) {
    const char *fault = context_catch_refusal(program->context, step, argument);
    if (fault)
        add_obstacle(program, fault);
    return !fault;
}

static const char *obstacle_text(struct context *context, const struct obstacle *obstacle) {
    struct text text = {.context = context};
    size_t count = obstacle->repeats.count;
    text_add(&text, "%s", obstacle->message);
    for (size_t i = 0; i < count && i < MAX_LISTED_REPEATS; i++)
        text_add(&text, "\n  also at %s", origin_text(context, obstacle->repeats.at[i]));
    if (count > MAX_LISTED_REPEATS)
        text_add(&text, "\n  and at %zu more", count - MAX_LISTED_REPEATS);
    return text_string(&text);
}

void report_obstacles(const struct program *program, size_t limit) {
    struct context *context = program->context;
    size_t count = program->obstacles.count;
    for (size_t i = 0; i < count && i < limit; i++)
        report_error(context, obstacle_text(context, program->obstacles.at[i]));
    if (count > limit)
        report_error(context, format(context, "and %zu more obstacles", count - limit));
}

static bool any_is_lost(const struct values *values, const bool *is_lost) {
    for_each (value, *values) {
        if (value && is_lost[value->id])
            return true;
    }
    return false;
}

static bool is_obstructed(const struct node *node, const bool *is_lost) {
    bool obstructed = !node->onnx->definition || any_is_lost(&node->inputs, is_lost);
    for_each (region, node->regions) {
        obstructed |= any_is_lost(&region->results, is_lost);
        for_each (inner, region->nodes)
            obstructed |= is_obstructed(inner, is_lost);
    }
    return obstructed;
}

struct region *unobstructed_body(const struct program *program, struct declarations *outputs) {
    struct context *context = program->context;
    const struct region *body = program->graph.body;
    struct region *intact = NEW(context, struct region);
    bool *is_lost = NEW_ARRAY(context, bool, program->graph.value_count);
    for_each (parameter, body->parameters) {
        is_lost[parameter->id] = parameter->dtype == DTYPE_NONE;
        if (!is_lost[parameter->id])
            push(context, &intact->parameters, parameter);
    }
    for_each (node, body->nodes) {
        bool obstructed = is_obstructed(node, is_lost);
        for_each (output, node->outputs)
            is_lost[output->id] = obstructed;
        if (!obstructed)
            push(context, &intact->nodes, node);
    }
    for (size_t i = 0; i < body->results.count; i++) {
        enum dtype declared = program->outputs.at[i].dtype;
        if (is_lost[body->results.at[i]->id] ||
            (declared != DTYPE_NONE && !dtype_is(declared, CLASS_ANY)))
            continue;
        push(context, &intact->results, body->results.at[i]);
        push(context, outputs, program->outputs.at[i]);
    }
    return intact;
}
