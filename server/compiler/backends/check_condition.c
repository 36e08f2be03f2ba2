// Evaluates a description's conditions on a match.
#include "server/compiler/backends/condition.h"

#include "server/compiler/primitives/evaluate.h"

#include <math.h>
#include <stdlib.h>

// `values` is for pads, axes and bounds, not for weights.
enum { MAX_READ_VALUES = 4096, MAX_SHOWN_ITEMS = 8 };

struct readings LIST_OF(struct reading);

// It fails every test.
static const struct reading unknown = {0};

static struct item size_item(const struct expr *size) {
    return expr_is_constant(size) ? (struct item){.number = (double)size->constant}
                                  : (struct item){.size = size};
}

static struct reading single(struct context *context, struct item item) {
    struct reading reading = {0};
    push(context, &reading.items, item);
    return reading;
}

static struct reading number_reading(struct context *context, double number) {
    return single(context, (struct item){.number = number});
}

static struct reading read_shape(struct context *context, struct tuple shape) {
    struct reading reading = {.is_list = true};
    for (int axis = 0; axis < shape.rank; axis++)
        push(context, &reading.items, size_item(shape.at[axis]));
    return reading;
}

static struct reading read_values(struct builder *b, struct value *tensor) {
    int64_t count = shape_max_count(tensor->shape);
    if (!tensor->is_folded || count > MAX_READ_VALUES)
        return unknown;
    const void *data = constant_data(b->context, cast(b, tensor, DTYPE_DOUBLE));
    struct reading reading = {.is_list = true};
    for (size_t i = 0; i < (size_t)count; i++)
        push(b->context, &reading.items,
             (struct item){.number = scalar_load(DTYPE_DOUBLE, data, i).real});
    return reading;
}

static struct reading read_tensor(struct builder *b, enum quantity_kind kind,
                                  struct value *tensor) {
    struct context *context = b->context;
    switch (kind) {
    case QUANTITY_TYPE: return single(context, (struct item){dtype_name(tensor->dtype)});
    case QUANTITY_RANK: return number_reading(context, tensor->shape.rank);
    case QUANTITY_SHAPE: return read_shape(context, tensor->shape);
    case QUANTITY_ELEMENTS: return single(context, size_item(shape_count(context, tensor->shape)));
    case QUANTITY_VALUES: return read_values(b, tensor);
    case QUANTITY_CONSTANT: return number_reading(context, tensor->is_folded);
    default: return number_reading(context, shape_is_static(tensor->shape));
    }
}

// What a window has in place of an attribute that it lacks: a convolution's weights give its
// kernel_shape, and with SAME_UPPER or SAME_LOWER its pads aren't the default zeros.
static bool read_implied(struct context *context, const struct node *node, const char *name,
                         struct readings *readings) {
    const struct attribute *padding = attribute_find(&node->onnx->attributes, "auto_pad");
    size_t weights = string_equal(node->onnx->type, "QLinearConv") ? 3 : 1;
    if (string_equal(name, "kernel_shape") &&
        has_word("Conv ConvInteger ConvTranspose DeformConv QLinearConv", node->onnx->type)) {
        struct tuple shape = node->inputs.at[weights]->shape;
        push(context, readings, read_shape(context, tuple_slice(shape, 2, shape.rank)));
        return true;
    }
    bool is_padded = string_equal(name, "pads") && padding && padding->kind == ATTRIBUTE_STRING &&
                     strstr(padding->strings.at[0], "SAME");
    if (is_padded)
        push(context, readings, unknown);
    return is_padded;
}

// The resolver drops a list such as `strides` if all its entries are the default.
static void read_attribute(struct context *context, const struct node *node, const char *name,
                           struct readings *readings) {
    const struct attribute *attribute = attribute_find(&node->onnx->attributes, name);
    const char *rule = attribute_rule(node->onnx->definition, name);
    if (!attribute && !read_implied(context, node, name, readings) && rule && rule[1] == '=')
        push(context, readings, number_reading(context, strtod(rule + 2, NULL)));
    if (!attribute)
        return;
    struct reading reading = {.is_list = attribute->kind >= ATTRIBUTE_FLOATS};
    for_each (number, attribute->ints)
        push(context, &reading.items, (struct item){.number = (double)number});
    for_each (number, attribute->floats)
        push(context, &reading.items, (struct item){.number = number});
    for_each (word, attribute->strings)
        push(context, &reading.items, (struct item){word});
    push(context, readings, reading);
}

static struct reading at_index(struct context *context, struct reading reading, int64_t index) {
    int64_t count = (int64_t)reading.items.count;
    if (!reading.is_list)
        return reading;
    return index < -count || index >= count
               ? unknown
               : single(context, reading.items.at[index < 0 ? index + count : index]);
}

static void take_remainders(struct reading *reading, int64_t modulus) {
    for (size_t i = 0; i < reading->items.count; i++) {
        struct item *item = &reading->items.at[i];
        if (item->size)
            *item = size_item(expr_mod(item->size, expr_constant(item->size->context, modulus)));
        else
            item->number -= (double)modulus * floor(item->number / (double)modulus);
    }
}

// One reading for each tensor or attribute that is there.
static struct readings read_quantity(struct builder *b, const struct quantity *quantity,
                                     const struct composite *composite) {
    struct context *context = b->context;
    struct readings readings = {0};
    const struct node *node = composite->steps[quantity->tensors.step].node;
    struct values tensors = quantity->kind > QUANTITY_ATTRIBUTE
                                ? selected_tensors(context, composite, quantity->tensors)
                                : (struct values){0};
    if (quantity->kind == QUANTITY_LITERAL)
        push(context, &readings, quantity->literal);
    else if (quantity->kind == QUANTITY_ATTRIBUTE && node)
        read_attribute(context, node, quantity->attribute, &readings);
    else if (quantity->kind == QUANTITY_PRESENT)
        push(context, &readings, number_reading(context, tensors.count > 0));
    else
        for_each (tensor, tensors)
            push(context, &readings, read_tensor(b, quantity->kind, tensor));
    for (size_t i = 0; i < readings.count; i++) {
        if (quantity->has_index)
            readings.at[i] = at_index(context, readings.at[i], quantity->index);
        if (quantity->modulus > 0)
            take_remainders(&readings.at[i], quantity->modulus);
    }
    return readings;
}

// The outcomes that comparing the two may have.
static unsigned compare_items(struct item a, struct item b) {
    if (a.word || b.word)
        return a.word && b.word && string_equal(a.word, b.word) ? IS_EQUAL : IS_LESS | IS_GREATER;
    if (a.size && b.size) {
        a.size = expr_sub(a.size, b.size);
        b = (struct item){.number = 0};
    }
    double least = (a.size ? (double)a.size->low : a.number);
    double most = (a.size ? (double)a.size->high : a.number);
    double other_least = (b.size ? (double)b.size->low : b.number);
    double other_most = (b.size ? (double)b.size->high : b.number);
    if (isnan(least) || isnan(other_least))
        return IS_LESS | IS_GREATER;
    return (least < other_most ? IS_LESS : 0) | (most > other_least ? IS_GREATER : 0) |
           (least <= other_most && other_least <= most ? IS_EQUAL : 0);
}

static bool are_members(struct reading left, struct reading set) {
    bool all = left.is_list || left.items.count > 0;
    for_each (item, left.items) {
        bool any = false;
        for_each (member, set.items)
            any |= compare_items(item, member) == IS_EQUAL;
        all &= any;
    }
    return all;
}

static bool relates(const struct test *test, struct reading left, struct reading right) {
    if (test->is_membership)
        return are_members(left, right);
    size_t count = left.is_list ? left.items.count : right.is_list ? right.items.count : 1;
    if (left.items.count != (left.is_list ? count : 1) ||
        right.items.count != (right.is_list ? count : 1))
        return false;
    for (size_t i = 0; i < count; i++)
        if (compare_items(left.items.at[left.is_list ? i : 0],
                          right.items.at[right.is_list ? i : 0]) &
            ~test->relation)
            return false;
    return true;
}

static const char *item_text(struct context *context, struct item item) {
    if (item.size)
        return format(context, "%" PRId64 "..%" PRId64, item.size->low, item.size->high);
    return item.word ? printable(context, item.word) : format(context, "%.9g", item.number);
}

static const char *reading_text(struct context *context, struct reading reading) {
    struct text text = {.context = context};
    for (size_t i = 0; i < reading.items.count && i <= MAX_SHOWN_ITEMS; i++)
        text_add_item(&text, ",",
                      i < MAX_SHOWN_ITEMS ? item_text(context, reading.items.at[i]) : "...");
    if (reading.is_list)
        return format(context, "[%s]", text_string(&text));
    return text.size > 0 ? text_string(&text) : "nothing";
}

static const char *findings(struct context *context, const struct test *test, struct reading left,
                            struct reading right) {
    if (test->left.kind >= QUANTITY_CONSTANT)
        return "";
    const char *found = format(context, ", but found %s", reading_text(context, left));
    return test->right.kind == QUANTITY_LITERAL
               ? found
               : format(context, "%s and %s", found, reading_text(context, right));
}

// Returns null if the test holds, and otherwise what there is to add about it.
static const char *run_test(struct builder *b, const struct test *test,
                            const struct composite *composite) {
    struct readings lefts = read_quantity(b, &test->left, composite);
    struct readings rights = read_quantity(b, &test->right, composite);
    for_each (left, lefts) {
        for_each (right, rights) {
            if (!relates(test, left, right))
                return findings(b->context, test, left, right);
        }
    }
    return NULL;
}

void check_condition(struct builder *b, const struct condition *condition,
                     const struct composite *composite) {
    const char *failure = NULL;
    for_each (test, condition->tests) {
        if (test.starts_alternative && !failure)
            return;
        if (test.starts_alternative || !failure)
            failure = run_test(b, &test, composite);
    }
    if (failure && condition->message)
        refuse(b->context, "line %zu: %s", condition->line,
               printable(b->context, condition->message));
    if (failure)
        refuse(b->context, "line %zu requires %s%s", condition->line,
               printable(b->context, condition->text), condition->tests.count > 1 ? "" : failure);
}
