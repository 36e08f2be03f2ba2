// Builds statements and code.
#include "server/compiler/loops/emitter.h"

#include "server/compiler/base/text.h"

struct scope scope_begin(const struct emitter *e) {
    return (struct scope){e->block, e->known.count};
}

void scope_end(struct emitter *e, struct scope scope) {
    e->block = scope.block;
    e->known.count = scope.known_count;
}

struct statement *emit(struct emitter *e, struct statement statement) {
    struct statement *copy = duplicate(e->context, &statement, 1, sizeof statement);
    push(e->context, e->block, copy);
    return copy;
}

static int name_variable(struct emitter *e, const char *name) {
    int id = (int)e->kernel->variables.count;
    push(e->context, &e->kernel->variables, name);
    return id;
}

const struct expr *fresh_variable(struct emitter *e, const char *name, const struct expr *extent) {
    return expr_variable(name_variable(e, name), extent);
}

const struct expr *open_range(struct emitter *e, const char *name, const struct expr *start,
                              const struct expr *end, const struct expr *extent) {
    if (expr_is(expr_sub(end, start), 1))
        return start;
    int id = name_variable(e, name);
    e->block =
        &emit(e,
              (struct statement){.kind = STATEMENT_FOR, .variable = id, .index = start, .end = end})
             ->body;
    return expr_variable(id, extent);
}

const struct expr *open_loop(struct emitter *e, const char *name, const struct expr *extent) {
    return open_range(e, name, expr_constant(e->context, 0), extent, extent);
}

struct tuple open_tasks(struct emitter *e, struct tuple shape) {
    e->kernel->tasks = shape_count(e->context, shape);
    int id = name_variable(e, "task");
    e->block = &emit(e, (struct statement){.kind = STATEMENT_FOR, .variable = id})->body;
    struct tuple index = index_unflatten(expr_variable(id, e->kernel->tasks), shape);
    for (int axis = 0; axis < shape.rank; axis++)
        index.at[axis] = bind_index(e, "i", index.at[axis], shape.at[axis]);
    return index;
}

struct tuple open_outer_loops(struct emitter *e, struct tuple shape) {
    if (!e->kernel->tasks)
        return open_tasks(e, shape);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.at[axis] = open_loop(e, "i", shape.at[axis]);
    return shape;
}

struct statement *open_if(struct emitter *e, const struct code *condition) {
    if (!condition)
        return NULL;
    struct statement *branch = emit(e, (struct statement){.kind = STATEMENT_IF, .code = condition});
    e->block = &branch->body;
    return branch;
}

struct statement *open_if_nonnegative(struct emitter *e, const struct expr *test) {
    return open_if(e, code_test(e, (struct exprs){&test, 1, 1}));
}

void open_else(struct emitter *e, struct scope scope, struct statement *branch) {
    scope_end(e, scope);
    e->block = branch ? &branch->otherwise : NEW(e->context, struct block);
}

const struct expr *bind_code(struct emitter *e, const char *name, const struct code *code,
                             const struct expr *extent) {
    int id = name_variable(e, name);
    emit(e, (struct statement){.kind = STATEMENT_BIND, .variable = id, .code = code});
    return expr_variable(id, extent);
}

const struct expr *bind_index(struct emitter *e, const char *name, const struct expr *index,
                              const struct expr *extent) {
    bool is_plain = expr_is_constant(index) || index->kind == EXPR_VARIABLE;
    return is_plain ? index : bind_code(e, name, code_index(e, index), extent);
}

static const struct code *new_local(struct emitter *e, struct local local,
                                    const struct code *initial) {
    local.name = format(e->context, "%s%d", local.name, e->local_count++);
    struct local *copy = duplicate(e->context, &local, 1, sizeof local);
    emit(e, (struct statement){.kind = STATEMENT_DECLARE, .local = copy, .code = initial});
    return code_new(
        e, (struct code){
               .kind = CODE_LOCAL, .dtype = local.dtype, .lanes = local.lanes, .local = copy});
}

const struct code *bind_local(struct emitter *e, const struct code *code) {
    if (code->kind == CODE_LOCAL || code->kind == CODE_NUMBER)
        return code;
    return new_local(e, (struct local){.name = "t", .dtype = code->dtype, .lanes = code->lanes},
                     code);
}

const struct code *declare(struct emitter *e, const char *name, enum dtype dtype, int lanes,
                           const struct code *initial) {
    return new_local(
        e, (struct local){.name = name, .dtype = dtype, .lanes = lanes, .is_mutable = true},
        initial ? code_splat(e, initial, lanes) : NULL);
}

void assign(struct emitter *e, const struct code *local, const struct code *code) {
    emit(e, (struct statement){.kind = STATEMENT_ASSIGN,
                               .local = local->local,
                               .index = local->index,
                               .code = code_splat(e, code, local->lanes)});
}

const struct code *declare_total(struct emitter *e, enum operation operation, enum dtype dtype,
                                 int lanes) {
    const struct code *identity = code_number(e, dtype, operation_identity(operation, dtype));
    return declare(e, "total", dtype, lanes, operation == OP_ADD ? NULL : identity);
}

void accumulate(struct emitter *e, enum operation operation, const struct code *total,
                const struct code *term) {
    total->local->is_total = operation == OP_ADD || operation == OP_MULTIPLY;
    assign(e, total,
           operation == OP_ADD ? code_binary(e, operation, total, term)
                               : code_binary(e, operation, term, total));
}

void accumulate_product(struct emitter *e, int group, const struct code *total,
                        const struct code *x, const struct code *y) {
    if (group == 0 || total->lanes == 1) {
        accumulate(e, OP_ADD, total, code_binary(e, OP_MULTIPLY, x, y));
        return;
    }
    struct code dot = {
        .kind = CODE_DOT,
        .dtype = total->dtype,
        .lanes = total->lanes,
        .group = group,
        .operands = {total, code_splat(e, x, total->lanes), code_splat(e, y, total->lanes)}};
    assign(e, total, code_new(e, dot));
}

const struct code *code_new(struct emitter *e, struct code code) {
    code.lanes = code.lanes ? code.lanes : 1;
    code.size = 1;
    for (size_t i = 0; i < MAX_OPERANDS && code.operands[i]; i++)
        code.size += code.operands[i]->size;
    if (e->accesses && code.index)
        push(e->context, e->accesses, code.index);
    return duplicate(e->context, &code, 1, sizeof code);
}

const struct code *code_number(struct emitter *e, enum dtype dtype, union scalar number) {
    return code_new(e, (struct code){.kind = CODE_NUMBER, .dtype = dtype, .number = number});
}

const struct code *code_index(struct emitter *e, const struct expr *index) {
    if (expr_is_constant(index))
        return code_number(e, DTYPE_INT64, (union scalar){.integer = index->constant});
    return code_new(e, (struct code){.kind = CODE_INDEX, .dtype = DTYPE_INT64, .index = index});
}

const struct code *code_test(struct emitter *e, struct exprs tests) {
    const struct code *all = NULL;
    for_each (test, tests) {
        if (expr_is_nonnegative(test))
            continue;
        const struct code *one =
            code_new(e, (struct code){.kind = CODE_TEST, .dtype = DTYPE_BOOL, .index = test});
        all = all ? code_binary(e, OP_AND, all, one) : one;
    }
    return all;
}

const struct code *code_splat(struct emitter *e, const struct code *code, int lanes) {
    if (code->lanes >= lanes)
        return code;
    return code_new(
        e, (struct code){
               .kind = CODE_SPLAT, .dtype = code->dtype, .lanes = lanes, .operands = {code}});
}

const struct code *code_lane(struct emitter *e, const struct code *code, const struct expr *lane) {
    if (code->lanes == 1)
        return code;
    return code_new(
        e, (struct code){
               .kind = CODE_LANE, .dtype = code->dtype, .local = code->local, .index = lane});
}

static const struct code *apply_by_lane(struct emitter *e, struct code apply) {
    for (size_t i = 0; i < MAX_OPERANDS && apply.operands[i]; i++)
        apply.operands[i] = bind_local(e, apply.operands[i]);
    const struct code *result = declare(e, "lanes", apply.dtype, apply.lanes, NULL);
    struct scope scope = scope_begin(e);
    const struct expr *lane = open_loop(e, "lane", expr_constant(e->context, apply.lanes));
    for (size_t i = 0; i < MAX_OPERANDS && apply.operands[i]; i++)
        apply.operands[i] = code_lane(e, apply.operands[i], lane);
    apply.lanes = 1;
    assign(e, code_lane(e, result, lane), code_new(e, apply));
    scope_end(e, scope);
    return result;
}

const struct code *code_apply(struct emitter *e, enum operation operation, enum dtype dtype,
                              const struct code *const *operands) {
    int arity = operation_info(operation)->arity;
    struct code apply = {.kind = CODE_APPLY, .dtype = dtype, .lanes = 1, .operation = operation};
    for (int i = 0; i < arity; i++) {
        if (!operands[i])
            defect(e->context, "'%s' lacks an operand", operation_info(operation)->name);
        apply.operands[i] = operands[i];
        apply.lanes = operands[i]->lanes > apply.lanes ? operands[i]->lanes : apply.lanes;
    }
    if (apply.lanes > 1 && !has_vector_form(operation, operands[arity - 1]->dtype, dtype))
        return apply_by_lane(e, apply);
    for (int i = 0; i < arity; i++)
        apply.operands[i] = code_splat(e, operands[i], apply.lanes);
    return code_new(e, apply);
}

const struct code *code_binary(struct emitter *e, enum operation operation, const struct code *x,
                               const struct code *y) {
    return code_apply(e, operation, x->dtype, (const struct code *[MAX_OPERANDS]){x, y});
}
