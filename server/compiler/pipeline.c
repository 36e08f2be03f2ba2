// The list of passes, and the manager that runs, verifies and dumps each.
#include "server/compiler/pipeline.h"

#include "server/compiler/analyses/report.h"
#include "server/compiler/import/import.h"
#include "server/compiler/passes/passes.h"
#include "server/compiler/print/print.h"

enum {
    ALIASES = ALIASES_ANALYSIS,
    FIRM_RANGES = FIRM_RANGES_ANALYSIS,
    LIVENESS = LIVENESS_ANALYSIS,
    OUTLINES = OUTLINES_ANALYSIS,
    USES = USES_ANALYSIS,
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
    {"quantize", quantize_operators, .needs = USES},
    {"partition", partition_graph},
    {"lower", lower_operators},
    {"narrow", narrow_primitives, .needs = FIRM_RANGES},
    {"probe", insert_probes},
    {"select", select_algorithms},
    {"unshare", unshare_constants},
    {"layout", choose_layouts, .preserves = USES},
    {"fuse", fuse_kernels, .preserves = USES},
    {"stage", stage_kernels, .needs = OUTLINES | ALIASES, .preserves = USES | OUTLINES | ALIASES},
    {"schedule", schedule_kernels, .needs = USES | OUTLINES | ALIASES,
     .preserves = USES | OUTLINES},
    {"plan", plan_memory, .needs = LIVENESS, .preserves = USES | OUTLINES | LIVENESS},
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

// A compile with dumps is the debug mode, in which no claim to preserve an analysis is trusted.
static void run_pass(struct program *program, const struct pass *pass) {
    unsigned claims = program->context->host.dump ? pass->preserves : 0;
    announce_stage(program->context, pass->name);
    analysis_compute(program, pass->needs | claims);
    pass->run(program);
    if (program->obstacles.count > 0)
        return;
    analysis_end_pass(program, pass->name, pass->preserves);
    analysis_recheck(program, claims);
    if (program->schedule)
        schedule_verify(program);
    else
        graph_verify(&program->graph);
    dump(program, pass);
    if (program->report)
        report_end_pass(program->report, pass->name);
}

void run_passes(struct program *program, const struct pass *passes, size_t count) {
    for (const struct pass *pass = passes; pass < passes + count; pass++) {
        if (program->report && report_is_complete(program->report))
            return;
        if (program->obstacles.count == 0 || pass->finds_obstacles)
            run_pass(program, pass);
    }
}

void run_front_passes(struct program *program) {
    run_passes(program, front_passes, COUNT_OF(front_passes));
}

void run_back_passes(struct program *program) {
    run_passes(program, back_passes, COUNT_OF(back_passes));
}
