// Prints the schedule: the calls of the kernels, and the control flow around them.
#include "server/compiler/analyses/steps.h"
#include "server/compiler/loops/work.h"
#include "server/compiler/print/print.h"

// The C compiler's time grows faster than a function's length, so the steps are cut into parts.
enum { STEPS_IN_PART = 64, MAX_NAMED_OPERATORS = 8 };

struct step_printer {
    const struct printer *printer;
    struct context *context;
    struct text text;
    struct text shared_steps; // a function for each step that threads may share
};

const char *describe_step(struct context *context, const struct step *step) {
    const struct nodes *sources = &step->sources;
    struct text operators = {.context = context}, inputs = {.context = context};
    for (size_t i = 0; i < sources->count && i <= MAX_NAMED_OPERATORS; i++) {
        const struct onnx_operator *onnx = sources->at[i]->onnx;
        text_add_item(&operators, ", ",
                      i < MAX_NAMED_OPERATORS
                          ? format(context, "#%zu %s", onnx->position, onnx->type)
                          : "...");
    }
    for (size_t i = 0; i < step->kernel->inputs.count && i < MAX_NAMED_OPERATORS; i++)
        if (!step->kernel->inputs.at[i]->is_folded)
            text_add_item(&inputs, ", ", value_type_text(context, step->kernel->inputs.at[i]));
    for_each (output, step->kernel->outputs) {
        if (!output->slab)
            text_add(&inputs, " -> %s", value_type_text(context, output));
    }
    return format(context, "%s: %s", operators.size > 0 ? text_string(&operators) : "Copy",
                  text_string(&inputs));
}

static const char *symbol_name(const struct expr *symbol, void *context) {
    return format(context, "size[%d]", symbol->id);
}

const char *size_text(const struct expr *size) {
    return c_index(size, symbol_name, size->context);
}

static const char *pointer_text(const struct step_printer *p, const struct value *value) {
    const struct place *places = p->printer->program->schedule->places;
    if (!places)
        return format(p->context, "value_%zu", value->id);
    struct place place = places[value->id];
    const char *type = c_type(value->dtype);
    if (place.kind == PLACE_INPUT)
        return format(p->context, "(const %s *)call->inputs[%zu]", type, place.at);
    if (place.kind == PLACE_OUTPUT)
        return format(p->context, "(%s *)call->outputs[%zu]", type, place.at);
    if (place.kind == PLACE_WORKSPACE)
        return format(p->context, "(%s *)(workspace + %zu)", type, place.at);
    if (place.kind == PLACE_SCRATCH)
        return format(p->context, "(%s *)(workspace + scratch + %zu)", type, place.at);
    if (!p->printer->weight_at)
        return format(p->context, "weight_%zu", place.at);
    if (p->printer->is_source)
        return format(p->context, "%s_weight_%zu.elements", p->printer->name,
                      p->printer->weight_at[place.at]);
    return format(p->context, "(const %s *)(%s_weights + %zu)", type, p->printer->name,
                  p->printer->weight_at[place.at]);
}

static const char *scalar_text(const struct step_printer *p, const struct step *step,
                               size_t operand) {
    return format(p->context, "*%s", pointer_text(p, step->operands.at[operand]));
}

static void print_failure(struct step_printer *p, const char *condition) {
    c_return_if(&p->text, condition, "KILN_RUN_BAD_DIMENSION");
}

static const char *kernel_call(const struct step_printer *p, size_t index, const char *tasks) {
    const struct step *step = &p->printer->program->schedule->steps.at[index];
    struct text arguments = {.context = p->context};
    for_each (operand, step->operands)
        text_add(&arguments, "%s, ", pointer_text(p, operand));
    for_each (symbol, step->kernel->symbols)
        text_add(&arguments, "%s, ", size_text(symbol));
    return format(p->context, "%s(%s%s)", p->printer->kernel_of_step[index]->name,
                  text_string(&arguments), tasks);
}

static void open_workspace(struct text *text) {
    text_line(text, "unsigned char *const workspace = (unsigned char *)call->workspace;");
    text_line(text, "(void)workspace, (void)scratch, (void)size;");
}

// Defines a kiln_step, and returns the call that spreads its tasks over the threads.
static const char *shared_call(struct step_printer *p, size_t index, const char *tasks,
                               const struct expr *grains) {
    text_line(&p->shared_steps,
              "static int step_%zu%s(const struct kiln_call *call, const ptrdiff_t *size, "
              "size_t scratch, ptrdiff_t first, ptrdiff_t end) {",
              index, p->printer->suffix);
    open_workspace(&p->shared_steps);
    text_line(&p->shared_steps, "return %s;", kernel_call(p, index, "first, end"));
    text_line(&p->shared_steps, "}\n");
    return format(
        p->context,
        "kiln_spread(call, size, step_%zu%s, %s, %s, scratch, %s_WORKSPACE_SIZE_PER_THREAD)", index,
        p->printer->suffix, tasks, size_text(grains), p->printer->upper_name);
}

static void print_call(struct step_printer *p, size_t index) {
    const struct step *step = &p->printer->program->schedule->steps.at[index];
    const struct expr *grains =
        p->printer->program->options.target->is_bare_metal ? NULL : step_grains(p->context, step);
    const char *tasks = size_text(step->kernel->tasks);
    const char *call = grains ? shared_call(p, index, tasks, grains)
                              : kernel_call(p, index, format(p->context, "0, %s", tasks));
    text_line(&p->text, "%s", c_comment(p->context, describe_step(p->context, step)));
    if (step->kernel->can_fail)
        c_return_if(&p->text, format(p->context, "(status = %s) != 0", call), "status");
    else
        text_line(&p->text, "%s;", call);
}

static void print_region(struct step_printer *p, const struct step *step) {
    struct strings pointers = {0};
    for_each (operand, step->operands)
        push(p->context, &pointers, pointer_text(p, operand));
    print_region_call(&p->text, step, pointers.at);
}

static void print_copy(struct step_printer *p, const struct step *step) {
    const struct value *from = step->operands.at[1];
    const struct expr *count = shape_count(p->context, from->shape);
    const char *to = pointer_text(p, step->operands.at[0]);
    if (step->operands.count > 2)
        to = format(p->context, "%s + %s * (%s)", to, scalar_text(p, step, 2), size_text(count));
    text_line(&p->text, "memcpy(%s, %s, (size_t)(%s));", to, pointer_text(p, from),
              size_text(expr_times(count, (int64_t)dtype_size(from->dtype))));
}

static void print_measure(struct step_printer *p, const struct step *step) {
    const char *count = scalar_text(p, step, 0);
    print_failure(p, format(p->context, "%s < 0 || %s > %" PRId64, count, count, step->expr->high));
    if (step->expr->kind == EXPR_SYMBOL)
        text_line(&p->text, "%s = (ptrdiff_t)%s;", size_text(step->expr), count);
}

static void print_loop(struct step_printer *p, const struct step *step) {
    const char *iteration = scalar_text(p, step, 0);
    text_line(&p->text, "for (%s = 0; %s < %s && %s; ++%s) {", iteration, iteration,
              scalar_text(p, step, 1), scalar_text(p, step, 2), iteration);
    if (step->expr)
        print_failure(p, format(p->context, "%s >= %s", iteration, size_text(step->expr)));
}

static void print_probe_call(struct step_printer *p, const char *function, const char *arguments) {
    text_line(
        &p->text,
        "if (KILN_HAS_FIELD(struct kiln_call, call, probe) && call->probe && call->probe->%s)",
        function);
    text_line(&p->text, "    call->probe->%s(call->probe->user, %s);", function, arguments);
}

static void print_value_probe(struct step_printer *p, const struct step *step) {
    const struct value *value = step->operands.at[0];
    print_probe_call(p, "value",
                     format(p->context, "%s, %d, %s, (size_t)(%s)", size_text(step->expr),
                            value->dtype, pointer_text(p, value),
                            size_text(shape_count(p->context, value->shape))));
}

static void print_step_probe(struct step_printer *p, size_t index) {
    if (p->printer->program->options.probe != PROBE_STEPS)
        return;
    const struct step_work *work = &analysis_steps(p->printer->program)[index];
    print_probe_call(p, "step",
                     format(p->context, "%zu, (double)(%s), (double)(%s)", index,
                            size_text(work->macs), size_text(work->bytes)));
}

// A probe follows a step that opens or closes a block, and so counts the entries into it.
static void print_step(struct step_printer *p, size_t index) {
    const struct step *step = &p->printer->program->schedule->steps.at[index];
    bool is_control = step->kind == STEP_IF || step->kind == STEP_ELSE || step->kind == STEP_LOOP ||
                      step->kind == STEP_END;
    if (!is_control)
        print_step_probe(p, index);
    switch (step->kind) {
    case STEP_KERNEL: print_call(p, index); break;
    case STEP_OFFLOAD: print_region(p, step); break;
    case STEP_COPY: print_copy(p, step); break;
    case STEP_REQUIRE: print_failure(p, format(p->context, "%s < 0", size_text(step->expr))); break;
    case STEP_MEASURE: print_measure(p, step); break;
    case STEP_PROBE: print_value_probe(p, step); break;
    case STEP_IF: text_line(&p->text, "if (%s) {", scalar_text(p, step, 0)); break;
    case STEP_ELSE: text_line(&p->text, "} else {"); break;
    case STEP_LOOP: print_loop(p, step); break;
    case STEP_END: text_line(&p->text, "}"); break;
    }
    if (is_control)
        print_step_probe(p, index);
}

// Prints the steps from `first` up to a point outside all control flow, and returns that point.
static size_t print_part(struct step_printer *p, size_t number, size_t first) {
    const struct schedule *schedule = p->printer->program->schedule;
    text_line(
        &p->text,
        "KILN_NO_INLINE static int run_part_%zu%s(const struct kiln_call *call, ptrdiff_t *size) {",
        number, p->printer->suffix);
    text_line(&p->text, "const size_t scratch = %zu;", schedule->workspace_bytes);
    open_workspace(&p->text);
    text_line(&p->text, "int status = KILN_RUN_OK;");
    size_t step = first;
    while (step < schedule->steps.count && (step < first + STEPS_IN_PART || p->text.depth > 1))
        print_step(p, step++);
    text_line(&p->text, "return status;");
    text_line(&p->text, "}\n");
    return step;
}

const char *print_steps(const struct printer *printer) {
    struct step_printer p = {
        printer, printer->context, {.context = printer->context}, {.context = printer->context}};
    size_t parts = 0, step = 0;
    do
        step = print_part(&p, parts++, step);
    while (step < printer->program->schedule->steps.count);
    text_line(&p.text, "static int run_steps%s(const struct kiln_call *call, ptrdiff_t *size) {",
              printer->suffix);
    text_line(&p.text, "int status = run_part_0%s(call, size);", printer->suffix);
    for (size_t part = 1; part < parts; part++)
        text_line(&p.text, "status = status != 0 ? status : run_part_%zu%s(call, size);", part,
                  printer->suffix);
    text_line(&p.text, "return status;");
    text_line(&p.text, "}");
    return format(p.context, "%s%s", text_string(&p.shared_steps), text_string(&p.text));
}
