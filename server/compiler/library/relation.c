// Solves a relation for one call.
//
// A clause waits until enough is known, and binds what follows from it. Equal sizes are required of
// the builder, which is what fixes a model's free dimension or adds a check at run time.
#include "server/compiler/library/solver.h"

bool has_unknown(const struct environment *e, const struct syntax *syntax) {
    const struct binding *binding = find_binding(e, syntax->name);
    if (syntax_is_call(syntax, "len") && syntax->operands.count == 1) {
        binding = find_binding(e, syntax->operands.at[0]->name);
        if (binding && binding->kind == BOUND_GROUP)
            return false;
    }
    if (syntax->kind == SYNTAX_NAME || syntax->kind == SYNTAX_GROUP ||
        syntax->kind == SYNTAX_ELEMENT)
        if (!names_attribute(e, syntax->name) &&
            (!binding || (binding->kind != BOUND_TYPE && !binding->has_sizes)))
            return true;
    for_each (operand, syntax->operands) {
        if (has_unknown(e, operand))
            return true;
    }
    return false;
}

static struct binding *learn(struct solver *s, struct binding binding) {
    s->has_learned = true;
    return add_binding(s->e, binding);
}

// Null if the name is free.
static struct binding *binding_of_kind(struct solver *s, const char *name, enum binding_kind kind) {
    static const char *const kinds[] = {"an element type", "a size", "a group", "a tensor"};
    struct binding *binding = find_binding(s->e, name);
    if ((binding && binding->kind != kind) || names_attribute(s->e, name))
        refuse(s->e->context, "'%s' is %s, not %s", name,
               binding ? kinds[binding->kind] : "an attribute", kinds[kind]);
    return binding;
}

static bool equate(struct environment *e, const struct expr *x, const struct expr *y) {
    if (x != y)
        push(e->context, &e->facts, sameness(x, y));
    return require_equal(e->b, x, y);
}

static void equate_shapes(struct solver *s, const char *name, struct tuple actual,
                          struct tuple stated) {
    bool fits = actual.rank == stated.rank;
    for (int axis = 0; fits && axis < actual.rank; axis++)
        fits = equate(s->e, actual.at[axis], stated.at[axis]);
    if (!fits)
        refuse(s->e->context, "'%s' has the shape %s, but should have %s", name,
               tuple_text(s->e->context, actual), tuple_text(s->e->context, stated));
}

void give_shape(struct solver *s, const char *name, struct tuple shape) {
    struct binding *binding = find_binding(s->e, name);
    if (!binding || binding->kind != BOUND_TENSOR)
        binding = binding_of_kind(s, name, BOUND_GROUP);
    if (!binding)
        binding = learn(s, (struct binding){name, BOUND_GROUP, .sizes = shape});
    if (binding->has_sizes) {
        equate_shapes(s, name, binding->sizes, shape);
        return;
    }
    if (binding->kind == BOUND_GROUP && binding->sizes.rank != shape.rank)
        refuse(s->e->context, "'%s' has %d sizes, but should have %d", name, shape.rank,
               binding->sizes.rank);
    binding->sizes = shape;
    binding->has_sizes = s->has_learned = true;
}

void give_type(struct solver *s, struct binding *tensor, enum dtype dtype) {
    if (tensor->dtype != DTYPE_NONE && tensor->dtype != dtype)
        refuse(s->e->context, "'%s' has elements of %s, but should have %s", tensor->name,
               dtype_name(tensor->dtype), dtype_name(dtype));
    s->has_learned |= tensor->dtype == DTYPE_NONE;
    tensor->dtype = dtype;
}

// Sizes.

static void learn_length(struct solver *s, const char *name, const struct expr *length) {
    if (!expr_is_constant(length) || length->constant < 0 || length->constant > MAX_RANK)
        refuse(s->e->context, "the group '%s' can't have %s sizes", name, expr_text(length));
    learn(s, (struct binding){name, BOUND_GROUP, .sizes.rank = (int)length->constant});
}

// Binds the one unknown in `syntax` so that it may equal `size`, if arithmetic can be undone.
static void isolate(struct solver *s, const struct syntax *syntax, const struct expr *size) {
    struct environment *e = s->e;
    const struct syntax *const *operands = syntax->operands.at;
    if (syntax->kind == SYNTAX_NAME && !binding_of_kind(s, syntax->name, BOUND_SIZE))
        learn(s, (struct binding){syntax->name, BOUND_SIZE, .sizes = {1, {size}}, true});
    if (syntax_is_call(syntax, "len") && syntax->operands.count == 1 &&
        operands[0]->kind == SYNTAX_NAME && !find_binding(e, operands[0]->name))
        learn_length(s, operands[0]->name, size);
    if (!s->may_invert || syntax->kind != SYNTAX_CALL || syntax->operands.count != 2 ||
        has_unknown(e, operands[0]) == has_unknown(e, operands[1]))
        return;
    bool is_left = has_unknown(e, operands[0]);
    const struct expr *known = evaluate_size(e, operands[is_left]), *rest = NULL;
    if (syntax_is_call(syntax, "+"))
        rest = expr_sub(size, known);
    else if (syntax_is_call(syntax, "-"))
        rest = is_left ? expr_add(size, known) : expr_sub(known, size);
    else if (syntax_is_call(syntax, "*") && known->low >= 0 && known->high > 0)
        rest = expr_div(size, known);
    if (rest && !require_at_most(e->b, size_of(e->b, 0), rest))
        refuse(e->context, "%s would be %s", syntax_text(e->context, operands[!is_left]),
               expr_text(rest));
    if (rest)
        isolate(s, operands[!is_left], rest);
}

// Types.

static bool is_wild(const struct syntax *size) {
    return size->kind == SYNTAX_GROUP ? !*size->name
                                      : size->kind == SYNTAX_NAME && string_equal(size->name, "?");
}

// -1 for a group of unknown length.
static int stated_width(struct solver *s, const struct syntax *size) {
    if (size->kind != SYNTAX_GROUP)
        return 1;
    const struct binding *group = binding_of_kind(s, size->name, BOUND_GROUP);
    return group ? group->sizes.rank : -1;
}

static bool match_size(struct solver *s, const struct syntax *size, struct tuple shape, int axis) {
    if (has_unknown(s->e, size))
        isolate(s, size, shape.at[axis]);
    if (has_unknown(s->e, size))
        return false;
    const struct expr *stated = evaluate_size(s->e, size);
    if (!equate(s->e, shape.at[axis], stated))
        refuse(s->e->context, "'%s' has %s elements on axis %d, but %s", s->clause->name,
               expr_text(shape.at[axis]), axis,
               size->kind == SYNTAX_INTEGER
                   ? format(s->e->context, "should have %s", expr_text(stated))
                   : format(s->e->context, "%s is %s", syntax_text(s->e->context, size),
                            expr_text(stated)));
    return true;
}

static bool match_shape(struct solver *s, struct tuple shape) {
    int fixed = 0, open = 0, axis = 0;
    for_each (size, s->clause->operands) {
        open += stated_width(s, size) < 0;
        fixed += stated_width(s, size) < 0 ? 0 : stated_width(s, size);
    }
    if (open > 0 ? shape.rank < fixed : shape.rank != fixed)
        refuse(s->e->context, "'%s' has %d axes, but should have %s%d", s->clause->name, shape.rank,
               open > 0 ? "at least " : "", fixed);
    if (open > 1)
        return false;
    bool is_decided = true;
    for_each (size, s->clause->operands) {
        int width = stated_width(s, size) < 0 ? shape.rank - fixed : stated_width(s, size);
        if (size->kind == SYNTAX_GROUP && !is_wild(size))
            give_shape(s, size->name, tuple_slice(shape, axis, axis + width));
        else if (!is_wild(size))
            is_decided &= match_size(s, size, shape, axis);
        axis += width;
    }
    return is_decided;
}

static bool state_shape(struct solver *s) {
    struct tuple shape = {0};
    for_each (size, s->clause->operands) {
        if (has_unknown(s->e, size))
            return false;
        if (size->kind == SYNTAX_GROUP) {
            shape = tuple_join(shape, binding_of_kind(s, size->name, BOUND_GROUP)->sizes);
            continue;
        }
        tuple_push(&shape, evaluate_size(s->e, size));
        if (!require_at_most(s->e->b, size_of(s->e->b, 0), shape.at[shape.rank - 1]))
            refuse(s->e->context, "'%s' would have %s elements on axis %d", s->clause->name,
                   expr_text(shape.at[shape.rank - 1]), shape.rank - 1);
    }
    give_shape(s, s->clause->name, shape);
    return true;
}

static bool solve_type(struct solver *s) {
    const struct clause *clause = s->clause;
    struct binding *tensor = binding_of_kind(s, clause->name, BOUND_TENSOR);
    if (!tensor)
        refuse(s->e->context, "'%s' is no input or output", clause->name);
    if (tensor->is_omitted)
        return true;
    enum dtype stated = type_named(s->e, clause->element);
    if (stated != DTYPE_NONE)
        give_type(s, tensor, stated);
    else if (tensor->dtype != DTYPE_NONE && !string_equal(clause->element, "?") &&
             !binding_of_kind(s, clause->element, BOUND_TYPE))
        learn(s, (struct binding){clause->element, BOUND_TYPE, tensor->dtype});
    bool has_shape = tensor->has_sizes ? match_shape(s, tensor->sizes) : state_shape(s);
    return has_shape && tensor->dtype != DTYPE_NONE;
}

static bool solve_among(struct solver *s) {
    struct environment *e = s->e;
    const struct binding *binding = find_binding(e, s->clause->name);
    enum dtype dtype = binding ? binding->dtype : type_named(e, s->clause->name);
    bool is_among = false;
    for_each (choice, s->clause->operands) {
        enum dtype_class class = string_equal(choice->name, "floating")  ? CLASS_FLOAT
                                 : string_equal(choice->name, "integer") ? CLASS_INTEGER
                                                                         : 0;
        if (!class && type_named(e, choice->name) == DTYPE_NONE)
            return false;
        is_among |= class ? dtype_is(dtype, class) : dtype == type_named(e, choice->name);
    }
    if (dtype != DTYPE_NONE && !is_among)
        refuse(e->context, "it doesn't take %s", dtype_name(dtype));
    return dtype != DTYPE_NONE;
}

// Conditions.

static bool require_truth(struct environment *e, const struct syntax *condition) {
    struct datum truth = as_truth(e, evaluate_expression(e, condition));
    const struct expr *size = truth.size;
    if (truth.tensor) {
        const struct expr *known = truth.is_weak ? known_element(e->b, truth.tensor, 0) : NULL;
        if (!known)
            refuse(e->context, "a condition may depend on attributes and on whole sizes alone");
        size = expr_plus(known, -1);
    }
    push(e->context, &e->facts, size);
    return require_at_most(e->b, size_of(e->b, 0), size);
}

static bool require_sides_equal(struct environment *e, const struct syntax *equation) {
    struct datum x = evaluate_expression(e, equation->operands.at[0]);
    struct datum y = evaluate_expression(e, equation->operands.at[1]);
    bool are_sizes = x.dtype == DTYPE_INT64 && y.dtype == DTYPE_INT64 && !x.tensor && !y.tensor;
    return are_sizes ? equate(e, x.size, y.size) : require_truth(e, equation);
}

static bool solve_condition(struct solver *s, const struct syntax *condition) {
    struct environment *e = s->e;
    const struct syntax *const *sides = condition->operands.at;
    if (syntax_is_call(condition, "and"))
        return solve_condition(s, sides[0]) && solve_condition(s, sides[1]);
    bool is_equation = syntax_is_call(condition, "==");
    for (int side = 0; is_equation && side < 2; side++)
        if (has_unknown(e, sides[side]) && !has_unknown(e, sides[!side]))
            isolate(s, sides[side], evaluate_size(e, sides[!side]));
    if (has_unknown(e, condition))
        return false;
    if (!(is_equation ? require_sides_equal(e, condition) : require_truth(e, condition)))
        refuse(e->context, "the condition %s doesn't hold", syntax_text(e->context, condition));
    return true;
}

// Returns whether the clause has been decided.
static bool solve_clause(struct solver *s) {
    switch (s->clause->kind) {
    case CLAUSE_TYPE: return solve_type(s);
    case CLAUSE_AMONG: return solve_among(s);
    case CLAUSE_REQUIRE: return solve_condition(s, s->clause->operands.at[0]);
    case CLAUSE_SAME_TYPE: return solve_same_type(s);
    case CLAUSE_BROADCAST: return solve_broadcast(s);
    default: return solve_reduce(s);
    }
}

static bool has_omitted(const struct environment *e) {
    const struct binding *binding = e->bindings;
    while (binding && !binding->is_omitted)
        binding = binding->outer;
    return binding != NULL;
}

void solve_relation(struct environment *e, bool is_final) {
    const struct clauses *clauses = &e->function->relation;
    bool *is_decided = NEW_ARRAY(e->context, bool, clauses->count);
    struct solver s = {e, .has_learned = true};
    struct blame blame;
    while (s.has_learned || !s.may_invert) {
        s.may_invert = !s.has_learned;
        s.has_learned = false;
        check_cancelled(e->context);
        for (size_t i = 0; i < clauses->count; i++) {
            s.clause = &clauses->at[i];
            blame_clause(e, &blame, s.clause);
            is_decided[i] = is_decided[i] || solve_clause(&s);
            blame_end(&blame);
        }
    }
    for (size_t i = 0; is_final && !has_omitted(e) && i < clauses->count; i++) {
        if (is_decided[i])
            continue;
        struct clause plain = clauses->at[i];
        plain.message = NULL; // the fault is the author's
        blame_clause(e, &blame, &plain);
        refuse(e->context, "its relation can't be decided: nothing gives a value to a name in it");
    }
}
