// Prints the calls of an accelerator's driver.
#include "server/compiler/backends/backend.h"
#include "server/compiler/print/print.h"

static const char *shape_text(struct context *context, struct tuple shape) {
    struct text sizes = {.context = context};
    for (int axis = 0; axis < shape.rank; axis++)
        text_add_item(&sizes, ", ",
                      format(context, expr_is_constant(shape.at[axis]) ? "%s" : "(size_t)(%s)",
                             size_text(shape.at[axis])));
    return shape.rank > 0 ? format(context, "(const size_t[]){%s}", text_string(&sizes)) : "0";
}

void print_region_call(struct text *text, const struct step *step, const char *const *pointers) {
    const struct node *node = step->node;
    const struct offload *offload = node->offload;
    size_t inputs = node->inputs.count;
    text_line(text, "/* Region %zu: %zu of the back end's layers, from #%zu on */", offload->number,
              offload->composites.count, node->source->onnx->position);
    text_line(text, "{");
    text_line(text, "const struct kiln_operand operands[] = {");
    for (size_t i = 0; i < step->operands.count; i++) {
        const struct value *value = i < inputs ? node->inputs.at[i] : node->outputs.at[i - inputs];
        text_line(text, "{%d, %d, %s, (void *)%s},", value->dtype, value->shape.rank,
                  shape_text(text->context, value->shape), pointers[i]);
    }
    text_line(text, "};");
    text_line(text, "if ((status = run_region(call, %zu, \"%s\", operands, %zu, %zu)) != 0)",
              offload->number, offload->composites.at[0]->pattern->name, inputs,
              node->outputs.count);
    text_line(text, "    return status;");
    text_line(text, "}");
}

const char *print_region_runner(const struct printer *printer) {
    bool is_needed = false;
    for_each (step, printer->program->schedule->steps)
        is_needed |= step.kind == STEP_OFFLOAD;
    if (!is_needed)
        return "";
    return format(
        printer->context,
        "static int run_region(const struct kiln_call *call, size_t region, const char *pattern,\n"
        "                      const struct kiln_operand *operands, size_t inputs, size_t outputs) "
        "{\n"
        "    const struct kiln_descriptor *const own = &%s_kiln_descriptor;\n"
        "    const struct kiln_driver *const driver =\n"
        "        KILN_HAS_FIELD(struct kiln_call, call, driver) ? call->driver : 0;\n"
        "    const struct kiln_region_call work = {\n"
        "        sizeof work, own->key, region, pattern, inputs, outputs, operands, operands + "
        "inputs};\n"
        "    if (!driver || driver->abi != KILN_DRIVER_ABI ||\n"
        "        !KILN_HAS_FIELD(struct kiln_driver, driver, run) || !driver->run || "
        "!driver->backend ||\n"
        "        strcmp(driver->backend, own->backend) != 0)\n"
        "        return KILN_RUN_NO_DRIVER;\n"
        "    return driver->run(driver->user, &work) == 0 ? KILN_RUN_OK : KILN_RUN_DRIVER_FAILED;\n"
        "}\n\n",
        printer->name);
}
