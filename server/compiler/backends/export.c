// Writes a described back end's regions as JSON. docs/backends.md has the format.
//
// Tensors go by number, since the names in a model are no part of its key.
#include "server/compiler/backends/condition.h"
#include "server/compiler/backends/partition.h"
#include "server/compiler/base/table.h"
#include "server/compiler/primitives/evaluate.h"

#include <math.h>
#include <openssl/evp.h>

enum { REGIONS_VERSION = 1, BASE64_GROUPS = 1 << 12 };

struct exporter {
    struct program *program;
    struct context *context;
    const struct description *description;
    const char *file;
    struct text text; // what isn't written yet

    // Of the region at work.
    const struct table *computed;
    struct table numbers; // from a `struct laid_out` to its position in `tensors`
    struct laid_out_list tensors;
};

static void flush(struct exporter *e) {
    write_file(e->context, e->file, text_string(&e->text), e->text.size);
    e->text.size = 0;
}

static const char *tensor_number(struct exporter *e, struct laid_out tensor) {
    void **number = table_slot(&e->numbers, &tensor, sizeof tensor);
    if (!*number) {
        *number = (void *)format(e->context, "%zu", e->tensors.count);
        push(e->context, &e->tensors, tensor);
    }
    return *number;
}

static const char *results_text(struct exporter *e, struct values results) {
    struct text list = {.context = e->context};
    for_each (value, results)
        text_add_item(&list, ", ", tensor_number(e, laid_out_result(e->description, value)));
    return text_string(&list);
}

static const char *inputs_text(struct exporter *e, const struct composite *composite, int step) {
    struct text list = {.context = e->context};
    for (size_t i = 0; i < composite->steps[step].inputs.count; i++) {
        struct value *value = composite->steps[step].inputs.at[i];
        text_add_item(&list, ", ",
                      !value ? "null"
                      : table_find(e->computed, &value, sizeof value)
                          ? tensor_number(e, laid_out_result(e->description, value))
                          : tensor_number(e, laid_out_input(e->description, composite, step, i)));
    }
    return text_string(&list);
}

static const char *json_string(struct context *context, const char *string) {
    struct text text = {.context = context};
    for (const char *at = valid_text(context, string, SIZE_MAX); *at; at++)
        text_add(&text, (unsigned char)*at < ' ' || strchr("\"\\", *at) ? "\\u%04x" : "%c", *at);
    return format(context, "\"%s\"", text_string(&text));
}

// JSON has no number for these three, and Python's float() and C's strtod read the words.
static const char *real_text(struct context *context, double real) {
    if (isfinite(real))
        return format(context, "%.9g", real);
    return isnan(real) ? "\"nan\"" : real > 0 ? "\"inf\"" : "\"-inf\"";
}

static const char *attribute_json(struct exporter *e, const struct attribute *attribute) {
    struct context *context = e->context;
    struct text items = {.context = context};
    for_each (number, attribute->ints)
        text_add_item(&items, ", ", format(context, "%" PRId64, number));
    for_each (number, attribute->floats)
        text_add_item(&items, ", ", real_text(context, number));
    for_each (string, attribute->strings)
        text_add_item(&items, ", ", json_string(context, string));
    if (attribute->tensor)
        text_add(&items, "%s", tensor_number(e, (struct laid_out){attribute->tensor}));
    return format(context,
                  attribute->kind >= ATTRIBUTE_FLOATS ? "%s: {\"%s\": [%s]}" : "%s: {\"%s\": %s}",
                  json_string(context, attribute->name), attribute_kind_word(attribute->kind),
                  text_string(&items));
}

static const char *quantizer_text(struct exporter *e, struct quantizer quantizer) {
    if (!quantizer.scale)
        return "null";
    const char *scale = tensor_number(e, (struct laid_out){quantizer.scale});
    return format(e->context, "{\"scale\": %s, \"zero_point\": %s, \"axis\": %s}", scale,
                  quantizer.zero_point ? tensor_number(e, (struct laid_out){quantizer.zero_point})
                                       : "null",
                  quantizer.axis < 0 ? "null" : format(e->context, "%d", quantizer.axis));
}

static void add_quantization(struct exporter *e, struct text *text, const struct node *node) {
    const struct quantized_operator *quantized = node->onnx->quantized;
    struct text inputs = {.context = e->context};
    for (size_t i = 0; i < node->inputs.count; i++)
        text_add_item(&inputs, ", ", quantizer_text(e, quantized->inputs[i]));
    text_add(text,
             ",\n     \"quantization\": {\"inputs\": [%s], \"output\": %s, \"range\": [%s, %s]}",
             text_string(&inputs), quantizer_text(e, quantized->output),
             real_text(e->context, quantized->low), real_text(e->context, quantized->high));
}

// The model's own opset is no part of its key, so this gives all in which the node means the same.
static const char *opsets_text(struct context *context, const struct onnx_operator *onnx) {
    int since = onnx->definition->since, next = INT32_MAX;
    struct definitions rows =
        definitions_of(context, qualified_type(context, onnx->domain, onnx->type));
    for_each (row, rows)
        next = row->since > since && row->since < next ? row->since : next;
    return format(context, "%d, %s", since,
                  next == INT32_MAX ? "null" : format(context, "%d", next - 1));
}

static const char *node_text(struct exporter *e, const struct composite *composite, int step) {
    struct context *context = e->context;
    const struct described_pattern *described = composite->pattern->details;
    const struct onnx_operator *onnx = composite->steps[step].node->onnx;
    struct text text = {.context = context}, attributes = {.context = context};
    text_add(&text, "\n    {\"step\": \"%s\", \"domain\": %s, \"type\": %s, \"opsets\": [%s]",
             described->labels[step], json_string(context, onnx->domain),
             json_string(context, onnx->type), opsets_text(context, onnx));
    text_add(&text, ", \"inputs\": [%s]", inputs_text(e, composite, step));
    text_add(&text, ", \"outputs\": [%s]", results_text(e, composite->steps[step].outputs));
    for (size_t i = 0; i < onnx->attributes.count; i++)
        text_add_item(&attributes, ", ", attribute_json(e, &onnx->attributes.at[i]));
    text_add(&text, ", \"attributes\": {%s}", text_string(&attributes));
    if (onnx->quantized)
        add_quantization(e, &text, composite->steps[step].node);
    return format(context, "%s}", text_string(&text));
}

static void add_layer(struct exporter *e, const struct composite *composite) {
    struct text nodes = {.context = e->context};
    for (int step = 0; step < MAX_PATTERN_STEPS; step++)
        if (composite->steps[step].node)
            text_add_item(&nodes, ",", node_text(e, composite, step));
    text_add(&e->text, "\n   {\"pattern\": \"%s\", \"nodes\": [%s]}", composite->pattern->name,
             text_string(&nodes));
}

static void add_data(struct exporter *e, struct laid_out tensor) {
    struct builder scratch = builder_for(e->program, NEW(e->context, struct region));
    unsigned char *data = evaluate(e->context, in_memory_order(&scratch, tensor));
    size_t size = value_max_bytes(e->context, tensor.value), most = (size_t)3 * BASE64_GROUPS;
    text_add(&e->text, ", \"data\": \"");
    flush(e);
    for (size_t at = 0; at < size; at += most) {
        unsigned char encoded[4 * BASE64_GROUPS + 1];
        int length =
            EVP_EncodeBlock(encoded, data + at, (int)(size - at < most ? size - at : most));
        write_file(e->context, e->file, encoded, (size_t)length);
    }
    text_add(&e->text, "\"");
    block_free(e->context, data);
}

static void add_tensor(struct exporter *e, struct laid_out tensor, bool is_passed) {
    struct context *context = e->context;
    struct text shape = {.context = context}, bounds = shape, order = shape;
    for (int axis = 0; axis < tensor.value->shape.rank; axis++) {
        const struct expr *size = tensor.value->shape.at[axis];
        const char *bound = format(context, "%" PRId64, size->high);
        text_add_item(&shape, ", ", expr_is_constant(size) ? bound : "null");
        text_add_item(&bounds, ", ", bound);
        text_add_item(&order, ", ",
                      format(context, "%d", tensor.order ? tensor.order->axes[axis] : axis));
    }
    text_add(&e->text,
             "\n   {\"type\": \"%s\", \"shape\": [%s], \"max_shape\": [%s], \"order\": [%s]",
             dtype_name(tensor.value->dtype), text_string(&shape), text_string(&bounds),
             text_string(&order));
    if (tensor.value->is_folded && !is_passed)
        add_data(e, tensor);
    text_add(&e->text, "}");
}

static void add_region(struct exporter *e, const struct offload *offload) {
    e->computed = computed_values(e->context, offload);
    e->numbers = (struct table){.context = e->context};
    e->tensors.count = 0;
    struct text inputs = {.context = e->context};
    struct laid_out_list reads = driver_inputs(e->program, offload);
    for_each (read, reads)
        text_add_item(&inputs, ", ", tensor_number(e, read));
    size_t passed = e->tensors.count;
    text_add(&e->text, "\n {\"name\": \"%s_region_%zu\",\n  \"layers\": [",
             e->program->options.name, offload->number);
    for (size_t i = 0; i < offload->composites.count; i++) {
        text_add(&e->text, "%s", i > 0 ? "," : "");
        add_layer(e, offload->composites.at[i]);
    }
    text_add(&e->text, "],\n  \"inputs\": [%s], \"outputs\": [%s],\n  \"tensors\": [",
             text_string(&inputs), results_text(e, offload->outputs));
    for (size_t i = 0; i < e->tensors.count; i++) {
        check_cancelled(e->context);
        text_add(&e->text, "%s", i > 0 ? "," : "");
        add_tensor(e, e->tensors.at[i], i < passed);
    }
    text_add(&e->text, "]}");
}

void export_regions(struct program *program, const struct digest *key) {
    struct context *context = program->context;
    struct exporter e = {program,
                         context,
                         description_of(program),
                         format(context, "%s" COMPILER_REGIONS_SUFFIX, program->options.name),
                         {.context = context}};
    char hex[DIGEST_HEX_SIZE];
    text_add(&e.text,
             "{\"format\": \"kiln-regions\", \"version\": %d, \"backend\": \"%s\",\n"
             " \"key\": \"%s\",\n \"regions\": [",
             REGIONS_VERSION, program->options.backend->name, digest_to_hex(key, hex));
    for_each (offload, program->partition->offloads) {
        text_add(&e.text, "%s", offload->number > 0 ? "," : "");
        add_region(&e, offload);
    }
    text_add(&e.text, "]}\n");
    flush(&e);
}
