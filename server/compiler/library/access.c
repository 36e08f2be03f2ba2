// Reads elements of tensors and lists, once they are proved to exist.
#include "server/compiler/library/environment.h"

struct access {
    const struct syntax *syntax;
    struct value *tensor;
    bool is_weak;
    struct tuple source; // the subscripts, with groups spelled out
    struct datum subscripts[MAX_RANK];
    bool depends_on_data;
    struct integers items; // if it reads a list of them
};

static struct value *list_tensor(struct environment *e, const struct attribute *list) {
    bool is_real = list->kind == ATTRIBUTE_FLOATS;
    if (!is_real && list->kind != ATTRIBUTE_INTS)
        return list->tensor;
    int64_t count = (int64_t)(list->floats.count + list->ints.count);
    return constant_tensor(e->b, is_real ? DTYPE_FLOAT : DTYPE_INT64,
                           tuple_of_numbers(e->context, &count, 1),
                           is_real ? (const void *)list->floats.at : list->ints.at);
}

// Null if the name is of nothing that has elements yet.
static struct value *tensor_named(struct environment *e, const char *name) {
    const struct binding *binding = find_binding(e, name);
    if (names_attribute(e, name))
        return list_tensor(e, given_attribute(e, name));
    return binding ? binding->value : NULL;
}

// How many axes a subscript stands for; -1 for a group that isn't bound.
static int width_of(const struct environment *e, const struct syntax *subscript) {
    if (subscript->kind != SYNTAX_GROUP)
        return 1;
    const struct binding *group = find_binding(e, subscript->name);
    return group && group->kind == BOUND_GROUP ? group->sizes.rank : -1;
}

static int total_width(const struct environment *e, struct syntaxes subscripts, size_t start,
                       size_t end) {
    int total = 0;
    for (size_t i = start; i < end && total >= 0; i++)
        total = width_of(e, subscripts.at[i]) < 0 ? -1 : total + width_of(e, subscripts.at[i]);
    return total;
}

// The sizes of the axes that subscript `at` stands for. Returns false if that can't be told.
static bool sizes_under(struct environment *e, const struct syntax *element, size_t at,
                        struct tuple *sizes) {
    const struct value *tensor = tensor_named(e, element->name);
    struct syntaxes subscripts = element->operands;
    int rank = tensor ? tensor->shape.rank : 0;
    int before = total_width(e, subscripts, 0, at);
    int after = total_width(e, subscripts, at + 1, subscripts.count);
    if (subscripts.at[at]->kind != SYNTAX_GROUP && after >= 0)
        before = before >= 0 && after == 0 ? rank - 1 : before < 0 ? rank - after - 1 : before;
    if (subscripts.at[at]->kind != SYNTAX_GROUP)
        after = rank - before - 1;
    if (!tensor || before < 0 || after < 0 || before + after > rank)
        return false;
    *sizes = tuple_slice(tensor->shape, before, rank - after);
    return true;
}

static void find_uses(struct environment *e, const struct syntax *index,
                      const struct syntax *syntax, struct tuple *extents, bool *is_found) {
    enum syntax_kind kind = index->kind == SYNTAX_GROUP ? SYNTAX_GROUP : SYNTAX_NAME;
    for (size_t i = 0; i < syntax->operands.count; i++) {
        const struct syntax *operand = syntax->operands.at[i];
        bool is_named = string_equal(operand->name, index->name);
        if (syntax->kind == SYNTAX_REDUCTION && is_named && i + 1 < syntax->operands.count)
            return; // from here on the name is another index's
        struct tuple sizes;
        if (syntax->kind == SYNTAX_ELEMENT && is_named && operand->kind == kind &&
            (!*is_found || kind == SYNTAX_GROUP) && sizes_under(e, syntax, i, &sizes)) {
            *extents = *is_found ? broadcast_shapes(e->b, *extents, sizes) : sizes;
            *is_found = true;
        }
        find_uses(e, index, operand, extents, is_found);
    }
}

bool infer_extents(struct environment *e, const struct syntax *index, const struct syntax *syntax,
                   struct tuple *extents) {
    bool is_found = false;
    find_uses(e, index, syntax, extents, &is_found);
    return is_found;
}

static void add_subscript(struct access *access, struct datum subscript) {
    tuple_push(&access->source, subscript.size);
    access->subscripts[access->source.rank - 1] = subscript;
    access->depends_on_data |= subscript.tensor != NULL;
}

// The axes under a group broadcast, so the first `*excess` of its indices may have none.
static void add_group(struct environment *e, struct access *access, const char *name, int *excess) {
    const struct binding *group = find_binding(e, name);
    if (!group || group->kind != BOUND_GROUP || !group->is_index)
        refuse(e->context, "'%s...' is no group of indices here", name);
    struct tuple shape = access->tensor->shape;
    for (int i = 0; i < group->sizes.rank; i++) {
        int axis = access->source.rank;
        if (*excess > 0) {
            --*excess;
        } else if (axis >= shape.rank || expr_is(shape.at[axis], 1)) {
            add_subscript(access, exact_number(size_of(e->b, 0)));
        } else {
            shape.at[axis] = group->sizes.at[i];
            add_subscript(access, exact_number(expr_variable(group->axis + i, shape.at[axis])));
        }
    }
    access->tensor = broadcast(e->b, access->tensor, shape);
}

static void read_subscripts(struct environment *e, struct access *access) {
    struct syntaxes subscripts = access->syntax->operands;
    int rank = access->tensor->shape.rank;
    int excess = total_width(e, subscripts, 0, subscripts.count) - rank;
    for_each (subscript, subscripts) {
        if (subscript->kind == SYNTAX_GROUP) {
            add_group(e, access, subscript->name, &excess);
            continue;
        }
        struct datum at = as_number(e, evaluate_expression(e, subscript));
        if (!at.size)
            refuse(e->context, "the subscript %s is a real number\n  to divide indices, use //",
                   syntax_text(e->context, subscript));
        add_subscript(access, at);
    }
    if (access->source.rank != rank)
        refuse(e->context, "%s has %d subscripts, but '%s' has %d axes",
               syntax_text(e->context, access->syntax), access->source.rank, access->syntax->name,
               rank);
}

static bool follows(struct environment *e, const struct expr *goal) {
    struct sizes known = {0};
    for (int axis = 0; axis < e->extents.rank; axis++)
        push(e->context, &known, expr_plus(e->extents.at[axis], -1));
    for_each (fact, e->facts)
        push(e->context, &known, fact);
    for_each (axiom, e->axioms)
        push(e->context, &known, axiom);
    return expr_follows(goal, known.at, known.count);
}

// Inference may yet solve such a dimension, and then lowers the call again; or it refuses the
// model.
static bool awaits_inference(const struct program *program, struct tuple sizes) {
    for (size_t i = 0; i < program->dimensions.count; i++) {
        const struct dimension *dimension = &program->dimensions.at[i];
        if (!dimension->is_bounded && !shape_is_static(sizes) && dimension_is_free(program, i))
            return true;
    }
    return false;
}

static void prove_in_bounds(struct environment *e, const struct access *access, int axis) {
    const struct expr *at = access->source.at[axis], *size = access->tensor->shape.at[axis];
    bool is_above = follows(e, at);
    if ((is_above && follows(e, expr_sub(expr_plus(size, -1), at))) ||
        awaits_inference(e->b->program, tuple_join(e->extents, (struct tuple){1, {size}})))
        return;
    int64_t extreme = is_above ? at->high : at->low;
    refuse(e->context,
           "%s may be out of bounds: its subscript on axis %d %s, and that axis has %s elements\n"
           "  narrow the indices, guard the access with '? :', or clamp it with min and max",
           syntax_text(e->context, access->syntax), axis,
           extreme == INT64_MAX || extreme == INT64_MIN
               ? "has no bound"
               : format(e->context, "may be %" PRId64, extreme),
           expr_text(size));
}

// An access that only reorders axes is built of views with inverses, which fuse with any producer.
static struct value *permuted(struct environment *e, const struct access *access,
                              struct tuple shape) {
    struct tuple sizes = access->tensor->shape, index = shape_index(shape);
    int permutation[MAX_RANK], count = 0;
    for (int axis = 0; axis < shape.rank; axis++) {
        int from = 0;
        while (from < sizes.rank && access->source.at[from] != index.at[axis])
            from++;
        if (expr_is(shape.at[axis], 1))
            continue;
        if (from == sizes.rank || sizes.at[from] != shape.at[axis] || shape.at[axis]->high <= 1)
            return NULL;
        permutation[count++] = from;
    }
    for (int from = 0; from < sizes.rank; from++)
        if (expr_is(sizes.at[from], 1) && expr_is(access->source.at[from], 0))
            permutation[count++] = from;
    if (count < sizes.rank)
        return NULL;
    return reshape(e->b, transpose(e->b, access->tensor, permutation), shape);
}

// Where an access isn't chosen it may be out of bounds, and then gives any element, or zero.
static struct value *read_elements(struct environment *e, const struct access *access) {
    struct builder *b = e->b;
    struct value *x = access->tensor;
    if (shape_max_count(x->shape) == 0 || shape_max_count(e->extents) == 0)
        return zero(b, x->dtype);
    if (!access->depends_on_data) {
        struct tuple shape = shape_over(e, access->source);
        struct value *same = permuted(e, access, shape);
        return same ? same : padded_view(b, x, shape, access->source, zero(b, x->dtype));
    }
    struct value *indices[MAX_RANK];
    struct tuple shape = shape_over(e, (struct tuple){0});
    for (int axis = 0; axis < x->shape.rank; axis++)
        shape = broadcast_shapes(b, shape, datum_shape(e, access->subscripts[axis]));
    for (int axis = 0; axis < x->shape.rank; axis++) {
        struct datum at = access->subscripts[axis];
        at = at.tensor ? convert_datum(e, at, DTYPE_INT64) : at;
        at = apply_binary(e, "min", at, exact_number(expr_plus(x->shape.at[axis], -1)));
        at = apply_binary(e, "max", at, exact_number(size_of(b, 0)));
        indices[axis] = at.tensor ? at.tensor : iota(b, shape, at.size);
    }
    return gather(b, x, shape, indices);
}

// Takes tensors to lie in row-major order.
static void note_strides(struct environment *e, const struct access *access) {
    for (int index = 0; index < e->extents.rank; index++) {
        bool is_last = true;
        for (int axis = access->source.rank; axis-- > 0;) {
            const struct expr *stride = expr_stride(access->source.at[axis], index);
            bool is_dense = stride && (expr_is(stride, 0) || (is_last && expr_is(stride, 1)));
            e->strided |= (unsigned)!is_dense << index;
            is_last &= expr_is(access->tensor->shape.at[axis], 1);
        }
    }
}

// One element is one tensor, which its producer can then fuse with, and one unknown in proofs.
static struct datum *remembered(struct environment *e, const struct access *access,
                                struct tuple extents) {
    struct text key = {.context = e->context};
    text_add(&key, "%s %d ", access->syntax->name, extents.rank);
    text_add_bytes(&key, extents.at, (size_t)extents.rank * sizeof *extents.at);
    text_add_bytes(&key, access->source.at, (size_t)access->source.rank * sizeof *extents.at);
    void **slot = table_slot(e->elements, key.chars, key.size);
    return *slot = *slot ? *slot : NEW(e->context, struct datum);
}

// An item of a list lies between the least and the greatest, so it can be a subscript itself.
static const struct expr *any_item(struct environment *e, struct integers list) {
    struct range range = {INT64_MAX, INT64_MIN};
    for_each (item, list)
        range = (struct range){item < range.min ? item : range.min,
                               item > range.max ? item : range.max};
    return new_unknown(e, range.min, range.max);
}

static struct datum read_element(struct environment *e, const struct access *access) {
    struct datum *element = remembered(e, access, e->extents);
    if (element->dtype != DTYPE_NONE)
        return *element;
    *element = tensor_datum(e, read_elements(e, access), access->tensor->dtype, access->is_weak);
    if (element->tensor && access->items.count > 0)
        element->size = any_item(e, access->items);
    struct datum *unknown = remembered(e, access, (struct tuple){.rank = 0});
    if (element->tensor && unknown != element)
        element->size = unknown->size = unknown->size ? unknown->size : element->size;
    return *element;
}

// A constant subscript of a list or a group may count from the back.
static bool pick_item(struct environment *e, const struct syntax *syntax, struct datum *item) {
    const struct binding *group = find_binding(e, syntax->name);
    const struct attribute *list =
        names_attribute(e, syntax->name) ? given_attribute(e, syntax->name) : NULL;
    bool is_group = group && group->kind == BOUND_GROUP && group->has_sizes;
    if (syntax->operands.count != 1 || !(is_group || (list && list->kind == ATTRIBUTE_INTS)))
        return false;
    struct datum at = as_number(e, evaluate_expression(e, syntax->operands.at[0]));
    if (at.tensor || !expr_is_constant(at.size))
        return false;
    int64_t count = is_group ? group->sizes.rank : (int64_t)list->ints.count;
    int64_t i = at.size->constant + (at.size->constant < 0 ? count : 0);
    if (i < 0 || i >= count)
        refuse(e->context, "%s is out of bounds: '%s' has %" PRId64 " items",
               syntax_text(e->context, syntax), syntax->name, count);
    *item = exact_number(!is_group         ? size_of(e->b, list->ints.at[i])
                         : group->is_index ? expr_variable(group->axis + (int)i, group->sizes.at[i])
                                           : group->sizes.at[i]);
    return true;
}

struct datum evaluate_element(struct environment *e, const struct syntax *syntax) {
    struct datum item;
    if (pick_item(e, syntax, &item))
        return item;
    struct access access = {syntax, tensor_named(e, syntax->name)};
    const struct binding *binding = find_binding(e, syntax->name);
    if (binding && binding->is_omitted)
        refuse(e->context, "it lacks the input '%s'", syntax->name);
    if (!access.tensor || !dtype_is(access.tensor->dtype, CLASS_ANY))
        refuse(e->context, "'%s' is no input, list of numbers or result of an earlier statement",
               syntax->name);
    access.is_weak = binding ? binding->is_weak : !given_attribute(e, syntax->name)->tensor;
    access.items = binding ? access.items : given_attribute(e, syntax->name)->ints;
    read_subscripts(e, &access);
    for (int axis = 0; axis < access.source.rank; axis++)
        prove_in_bounds(e, &access, axis);
    note_strides(e, &access);
    item = read_element(e, &access);
    item.dtype = binding ? binding->dtype : item.dtype;
    return item;
}
