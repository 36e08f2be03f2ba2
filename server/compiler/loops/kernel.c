// Walks over a kernel: the removal of what is dead, its parameters, and its verifier.
#include "server/compiler/loops/kernel.h"

#include "server/compiler/base/table.h"

// Sees each name that one statement uses, leaving out its nested blocks.
struct visitor {
    struct context *context;
    struct kernel *kernel;
    bool *variables; // by id
    struct table seen;
    void (*local)(struct visitor *, struct local *);
    void (*leaf)(struct visitor *, const struct expr *);
    void (*buffer)(struct visitor *, struct value *);
};

static void visit_index(struct visitor *visitor, const struct expr *index) {
    if (!index)
        return;
    if (index->kind == EXPR_VARIABLE || index->kind == EXPR_SYMBOL) {
        visitor->leaf(visitor, index);
        return;
    }
    visit_index(visitor, index->left);
    visit_index(visitor, index->right);
    for (size_t i = 0; i < index->term_count; i++)
        visit_index(visitor, index->terms[i].factor);
}

static void visit_code(struct visitor *visitor, const struct code *code) {
    if (!code)
        return;
    if (code->local && visitor->local)
        visitor->local(visitor, code->local);
    if (code->buffer && visitor->buffer)
        visitor->buffer(visitor, code->buffer);
    visit_index(visitor, code->index);
    visit_index(visitor, code->active);
    for (size_t i = 0; i < MAX_OPERANDS; i++)
        visit_code(visitor, code->operands[i]);
}

static void visit_statement(struct visitor *visitor, const struct statement *statement) {
    visit_code(visitor, statement->code);
    visit_index(visitor, statement->index);
    visit_index(visitor, statement->active);
    visit_index(visitor, statement->end);
}

static void mark_local(struct visitor *visitor, struct local *local) {
    (void)visitor;
    local->is_used = true;
}

static void mark_variable(struct visitor *visitor, const struct expr *leaf) {
    if (leaf->kind == EXPR_VARIABLE && (size_t)leaf->id < visitor->kernel->variables.count)
        visitor->variables[leaf->id] = true;
}

static void sweep(struct visitor *visitor, struct block *block);

static bool survives(struct visitor *visitor, struct statement *statement) {
    if (statement->kind == STATEMENT_FOR && statement->end &&
        statement->end->high <= statement->index->low)
        return false;
    sweep(visitor, &statement->otherwise);
    sweep(visitor, &statement->body);
    switch (statement->kind) {
    case STATEMENT_DECLARE:
    case STATEMENT_ASSIGN: return statement->local->is_used;
    case STATEMENT_BIND: return visitor->variables[statement->variable];
    case STATEMENT_FOR: return statement->body.count > 0 || !statement->end;
    case STATEMENT_IF: return statement->body.count + statement->otherwise.count > 0;
    default: return true;
    }
}

// Backwards, so that a name's uses are seen before its definition. Generators read every mutable
// local after the last assignment to it, so loops need no fixed point.
static void sweep(struct visitor *visitor, struct block *block) {
    size_t first_kept = block->count;
    for (size_t i = block->count; i-- > 0;) {
        if (survives(visitor, block->at[i])) {
            visit_statement(visitor, block->at[i]);
            block->at[--first_kept] = block->at[i];
        }
    }
    if (first_kept > 0)
        *block = (struct block){block->at + first_kept, block->count - first_kept,
                                block->count - first_kept};
}

static bool is_new(struct visitor *visitor, const void *thing) {
    void **slot = table_slot(&visitor->seen, &thing, sizeof thing);
    bool was_empty = !*slot;
    *slot = visitor;
    return was_empty;
}

static void list_symbol(struct visitor *visitor, const struct expr *leaf) {
    if (leaf->kind == EXPR_SYMBOL && is_new(visitor, leaf))
        push(visitor->context, &visitor->kernel->symbols, leaf);
}

static void list_output(struct visitor *visitor, struct value *buffer) {
    if (is_new(visitor, buffer))
        push(visitor->context, &visitor->kernel->outputs, buffer);
}

// The kernel writes its slabs, even if the text reads one first.
static void list_input(struct visitor *visitor, struct value *buffer) {
    if (buffer->slab)
        list_output(visitor, buffer);
    else if (is_new(visitor, buffer))
        push(visitor->context, &visitor->kernel->inputs, buffer);
}

static void list_routine_operands(struct visitor *visitor, const struct values *operands,
                                  void (*list)(struct visitor *, struct value *)) {
    for_each (operand, *operands) {
        list(visitor, operand);
        for (int axis = 0; axis < operand->shape.rank; axis++)
            visit_index(visitor, operand->shape.at[axis]);
    }
}

static void list_parameters(struct visitor *visitor, const struct block *block) {
    for_each (statement, *block) {
        if (statement->buffer)
            list_output(visitor, statement->buffer);
        if (statement->node) {
            list_routine_operands(visitor, &statement->node->inputs, list_input);
            list_routine_operands(visitor, &statement->node->outputs, list_output);
        }
        visitor->kernel->can_fail |= statement->kind == STATEMENT_CHECK || statement->node;
        visit_statement(visitor, statement);
        list_parameters(visitor, &statement->body);
        list_parameters(visitor, &statement->otherwise);
    }
}

void kernel_finish(struct context *context, struct kernel *kernel) {
    struct visitor visitor = {context,
                              kernel,
                              NEW_ARRAY(context, bool, kernel->variables.count),
                              {.context = context},
                              mark_local,
                              mark_variable,
                              NULL};
    sweep(&visitor, &kernel->body);
    visitor = (struct visitor){context, kernel,      NULL,      {.context = context},
                               NULL,    list_symbol, list_input};
    list_parameters(&visitor, &kernel->body);
}

static void **scope_slot(struct visitor *visitor, const struct local *local) {
    return table_slot(&visitor->seen, &local, sizeof local);
}

static void check_local(struct visitor *visitor, struct local *local) {
    if (!*scope_slot(visitor, local))
        defect(visitor->context, "a kernel uses '%s' outside its scope", local->name);
}

static void check_variable(struct visitor *visitor, const struct expr *leaf) {
    if (leaf->kind == EXPR_VARIABLE &&
        ((size_t)leaf->id >= visitor->kernel->variables.count || !visitor->variables[leaf->id]))
        defect(visitor->context, "a kernel uses index %d outside its scope", leaf->id);
}

static bool is_typed(const struct statement *statement) {
    const struct code *code = statement->code;
    if (statement->local && code)
        return code->dtype == statement->local->dtype &&
               code->lanes == (statement->index ? 1 : statement->local->lanes);
    if (statement->buffer)
        return code && code->dtype == statement->buffer->dtype &&
               (code->lanes == 1 || dtype_has_vectors(code->dtype));
    return !code || code->lanes == 1;
}

static void set_defined(struct visitor *visitor, const struct statement *statement,
                        bool is_defined) {
    if (statement->kind == STATEMENT_DECLARE)
        *scope_slot(visitor, statement->local) = is_defined ? visitor : NULL;
    if (statement->kind == STATEMENT_BIND || statement->kind == STATEMENT_FOR)
        visitor->variables[statement->variable] = is_defined;
}

static void verify_block(struct visitor *visitor, const struct block *block) {
    for_each (statement, *block) {
        visit_statement(visitor, statement);
        if (!is_typed(statement))
            defect(visitor->context, "a kernel has an ill-typed statement");
        set_defined(visitor, statement, true);
        if (statement->local)
            check_local(visitor, statement->local);
        verify_block(visitor, &statement->body);
        verify_block(visitor, &statement->otherwise);
        if (statement->kind == STATEMENT_FOR)
            set_defined(visitor, statement, false);
    }
    for_each (statement, *block)
        set_defined(visitor, statement, false);
}

void kernel_verify(struct context *context, const struct kernel *kernel) {
    struct visitor visitor = {context,
                              (struct kernel *)kernel,
                              NEW_ARRAY(context, bool, kernel->variables.count),
                              {.context = context},
                              check_local,
                              check_variable,
                              NULL};
    verify_block(&visitor, &kernel->body);
}

bool has_vector_form(enum operation operation, enum dtype from, enum dtype to) {
    if (!dtype_has_vectors(from) || !dtype_has_vectors(to))
        return false;
    switch (operation) {
    case OP_AND:
    case OP_OR:
    case OP_XOR:
    case OP_NOT:
    case OP_SHIFT_LEFT:
    case OP_SHIFT_RIGHT:
    case OP_ADD:
    case OP_SUBTRACT:
    case OP_MULTIPLY:
    case OP_MINIMUM:
    case OP_MAXIMUM:
    case OP_NEGATE:
    case OP_ABS:
    case OP_RESCALE_TWICE:
    case OP_CAST: return true;
    case OP_BITCAST: return from != DTYPE_BOOL && to != DTYPE_BOOL; // a mask has other bits
    case OP_EQUAL:
    case OP_LESS:
    case OP_LESS_EQUAL:
    case OP_SELECT: return from != DTYPE_BOOL;
    case OP_DIVIDE:
    case OP_FLOOR:
    case OP_CEIL:
    case OP_ROUND:
    case OP_SQRT:
    case OP_SIN:
    case OP_COS:
    case OP_EXP:
    case OP_LOG:
    case OP_LOG1P:
    case OP_ERF:
    case OP_TANH: return from == DTYPE_FLOAT;
    default: return false;
    }
}
