// The list of passes, and the manager that runs, verifies and dumps each.
#include "server/compiler/pipeline.h"

#include "server/compiler/import/import.h"
#include "server/compiler/passes/analysis.h"
#include "server/compiler/passes/passes.h"
#include "server/compiler/print/print.h"

enum { USES = ANALYSIS_BIT(ANALYSIS_USES), LIVENESS = ANALYSIS_BIT(ANALYSIS_LIVENESS) };

struct pass {
    const char *name;
    void (*run)(struct program *program);
    unsigned needs, preserves; // analyses
    bool finds_obstacles;      // and so runs although there are some already
};

static const struct pass front_passes[] = {
    {"import", import_model},
    {"link", link_operators, .finds_obstacles = true},
    {"canonicalize", canonicalize_graph},
};

static const struct pass back_passes[] = {
    {"specialize", specialize_inputs, .finds_obstacles = true},
    {"infer", infer_types, .finds_obstacles = true},
    {"simplify", simplify_operators},
    {"quantization", find_quantization, .preserves = USES},
    {"partition", partition_graph},
    {"lower", lower_operators},
    {"select", select_algorithms},
    {"layout", choose_layouts, .preserves = USES},
    {"fuse", fuse_kernels, .preserves = USES},
    {"schedule", schedule_kernels, .needs = USES, .preserves = USES},
    {"plan", plan_memory, .needs = LIVENESS, .preserves = USES | LIVENESS},
};

void announce_stage(struct context *context, const char *name) {
    check_cancelled(context);
    if (context->host.progress)
        context->host.progress(context->host.user, name);
}

static void dump(struct program *program, const struct pass *pass) {
    const struct compiler_host *host = &program->context->host;
    if (!host->dump)
        return;
    const char *text = program->schedule ? schedule_text(program) : graph_text(&program->graph);
    host->dump(host->user, pass->name, text, strlen(text));
}

static void run_passes(struct program *program, const struct pass *passes, size_t count) {
    for (const struct pass *pass = passes; pass < passes + count; pass++) {
        if (program->obstacles.count > 0 && !pass->finds_obstacles)
            continue;
        announce_stage(program->context, pass->name);
        analysis_compute(program, pass->needs);
        pass->run(program);
        analysis_keep_only(program, pass->preserves);
        if (program->obstacles.count > 0)
            continue;
        if (program->schedule)
            schedule_verify(program);
        else
            graph_verify(&program->graph);
        dump(program, pass);
    }
}

void run_front_passes(struct program *program) {
    run_passes(program, front_passes, COUNT_OF(front_passes));
}

void run_back_passes(struct program *program) {
    run_passes(program, back_passes, COUNT_OF(back_passes));
}
