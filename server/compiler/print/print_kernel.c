// Prints a kernel as the parameters and body of a C function.
//
// Names come from positions within the kernel, so equal layers print alike wherever they are.
#include "proto/kiln_artifact.h"
#include "server/compiler/backends/foreign.h"
#include "server/compiler/ir/routine.h"
#include "server/compiler/print/print.h"

struct kernel_printer {
    struct context *context;
    const struct kernel *kernel;
    struct text text;
};

static const char *buffer_name(const struct kernel_printer *p, const struct value *buffer) {
    for (size_t i = 0; i < p->kernel->inputs.count; i++)
        if (p->kernel->inputs.at[i] == buffer)
            return format(p->context, "%s%zu", buffer->is_folded ? "w" : "in", i);
    size_t i = 0;
    while (p->kernel->outputs.at[i] != buffer)
        i++;
    return p->kernel->outputs.count == 1 ? "out" : format(p->context, "out%zu", i);
}

static const char *variable_name(const struct kernel_printer *p, int id) {
    const char *name = p->kernel->variables.at[id];
    return id == 0 ? name : format(p->context, "%s%d", name, id);
}

static const char *leaf_name(const struct expr *leaf, void *argument) {
    const struct kernel_printer *p = argument;
    if (leaf->kind == EXPR_VARIABLE)
        return variable_name(p, leaf->id);
    size_t i = 0;
    while (p->kernel->symbols.at[i] != leaf)
        i++;
    return format(p->context, "size%zu", i);
}

static const char *index_text(struct kernel_printer *p, const struct expr *index) {
    return c_index(index, leaf_name, p);
}

static const char *pointer_text(struct kernel_printer *p, const struct value *buffer,
                                const struct expr *index) {
    const char *name = buffer_name(p, buffer);
    return expr_is(index, 0) ? name : format(p->context, "&%s[%s]", name, index_text(p, index));
}

// "x >= 0", with the negative terms moved across.
static const char *test_text(struct kernel_printer *p, const struct expr *test) {
    const struct expr *right = expr_constant(p->context, test->constant < 0 ? -test->constant : 0);
    for (size_t i = 0; i < test->term_count; i++)
        if (test->terms[i].coefficient < 0)
            right = expr_sub(right, expr_times(test->terms[i].factor, test->terms[i].coefficient));
    const struct expr *left = expr_add(test, right);
    if (expr_is_constant(left))
        return format(p->context, "%s < %s", index_text(p, right),
                      index_text(p, expr_plus(left, 1)));
    return format(p->context, "%s >= %s", index_text(p, left), index_text(p, right));
}

static const char *spell(struct kernel_printer *p, const struct code *code, bool is_operand);

// What runtime/integers.h calls the load or store of a type. Only a load must know the sign.
static const char *access_name(struct kernel_printer *p, enum dtype dtype, bool is_load) {
    bool is_named = dtype == DTYPE_BOOL || (is_load && dtype_size(dtype) < 4);
    return is_named ? dtype_name(dtype_info(dtype)->storage)
                    : format(p->context, "%zu", 8 * dtype_size(dtype));
}

static const char *load_text(struct kernel_printer *p, const struct code *code) {
    if (code->lanes == 1 && code->dtype == code->buffer->dtype)
        return format(p->context, "%s[%s]", buffer_name(p, code->buffer),
                      index_text(p, code->index));
    const char *pointer = pointer_text(p, code->buffer, code->index);
    if (code->lanes == 1)
        return format(p->context, "kiln_load_word(%s)", pointer);
    if (code->group == 2)
        return format(p->context, "kiln_load_pairs(%s)", pointer);
    if (code->dtype != DTYPE_FLOAT)
        return format(p->context, "kiln_load_%s(%s, %s)", access_name(p, code->dtype, true),
                      pointer, index_text(p, code->active));
    return expr_is(code->active, code->lanes)
               ? format(p->context, "kiln_load(%s)", pointer)
               : format(p->context, "kiln_load_part(%s, %s)", pointer, index_text(p, code->active));
}

static const char *apply_text(struct kernel_printer *p, const struct code *code, bool *is_infix) {
    const char *operands[MAX_OPERANDS] = {0};
    for (int i = 0; i < operation_info(code->operation)->arity; i++)
        operands[i] = spell(p, code->operands[i], c_operation_binds_operands(code));
    return c_operation(p->context, code, operands, is_infix);
}

// Integer arithmetic is done unsigned. With conversions to and fro in a total's loop, gcc 12.2
// vectorizes neighbouring totals wrongly (its bug 107212), so they stay unsigned until read.
static bool is_held_unsigned(const struct local *local) {
    return local->is_total && dtype_is(local->dtype, CLASS_SIGNED) &&
           (local->lanes == 1 || local->is_array);
}

static const char *local_text(struct kernel_printer *p, const struct local *local) {
    return is_held_unsigned(local) ? format(p->context, "(%s)%s", c_type(local->dtype), local->name)
                                   : local->name;
}

static const char *lane_text(struct kernel_printer *p, const struct code *code) {
    const char *lane = format(p->context, "%s[%s]", code->local->name, index_text(p, code->index));
    if (code->dtype == DTYPE_BOOL)
        return format(p->context, "%s & 1", lane);
    bool is_widened = code->dtype != DTYPE_FLOAT && dtype_has_vectors(code->dtype);
    return is_widened || is_held_unsigned(code->local)
               ? format(p->context, "(%s)%s", c_type(code->dtype), lane)
               : lane;
}

static const char *shuffle_text(struct kernel_printer *p, const struct code *code) {
    struct text from = {.context = p->context};
    for (int lane = 0; lane < code->lanes; lane++)
        text_add(&from, ", %d", code->from[lane]);
    return format(p->context, "kiln_shuffle(%s, %s%s)", spell(p, code->operands[0], false),
                  spell(p, code->operands[1], false), text_string(&from));
}

static const char *bare_text(struct kernel_printer *p, const struct code *code, bool *is_infix) {
    struct context *context = p->context;
    switch (code->kind) {
    case CODE_NUMBER: {
        const char *number = c_number(context, code->dtype, code->number);
        *is_infix = number[0] == '-';
        return number;
    }
    case CODE_INDEX: *is_infix = code->index->size > 1; return index_text(p, code->index);
    case CODE_TEST: *is_infix = true; return test_text(p, code->index);
    case CODE_LOCAL: return local_text(p, code->local);
    case CODE_LANE: *is_infix = code->dtype == DTYPE_BOOL; return lane_text(p, code);
    case CODE_LOAD: return load_text(p, code);
    case CODE_SHUFFLE: return shuffle_text(p, code);
    case CODE_SPLAT:
        return format(context, "kiln_splat%s(%s)",
                      code->dtype == DTYPE_FLOAT  ? ""
                      : code->dtype == DTYPE_BOOL ? "_mask"
                                                  : "_integers",
                      spell(p, code->operands[0], false));
    case CODE_DOT:
        return format(context, "kiln_dot_%d(%s, %s, %s)", code->group,
                      spell(p, code->operands[0], false), spell(p, code->operands[1], false),
                      spell(p, code->operands[2], false));
    default: return apply_text(p, code, is_infix);
    }
}

static const char *spell(struct kernel_printer *p, const struct code *code, bool is_operand) {
    bool is_infix = false;
    const char *text = bare_text(p, code, &is_infix);
    return is_infix && is_operand ? format(p->context, "(%s)", text) : text;
}

// Vectors of 64-bit types are arrays, and only ever used a lane at a time.
static void print_declaration(struct kernel_printer *p, const struct local *local,
                              const struct code *initial) {
    bool is_vector = local->lanes > 1;
    const char *element =
        format(p->context, "%s%s", is_held_unsigned(local) ? "u" : "", c_type(local->dtype));
    const char *type = !is_vector ? element
                       : dtype_has_vectors(local->dtype) && !local->is_array
                           ? c_vector_type(local->dtype)
                           : NULL;
    if (!type)
        text_line(&p->text, "%s %s[%d] = {0};", element, local->name, local->lanes);
    else
        text_line(&p->text, "%s%s %s = %s;", local->is_mutable ? "" : "const ", type, local->name,
                  initial     ? spell(p, initial, false)
                  : is_vector ? "{0}"
                              : "0");
}

static void print_assignment(struct kernel_printer *p, const struct statement *statement) {
    const struct local *local = statement->local;
    const struct code *code = statement->code;
    if (statement->index)
        text_line(&p->text, "%s[%s] = %s%s;", local->name, index_text(p, statement->index),
                  local->dtype == DTYPE_BOOL ? "-(int32_t)" : "",
                  spell(p, code, local->dtype == DTYPE_BOOL));
    else if (code->operation == OP_ADD && code->operands[0]->kind == CODE_LOCAL &&
             code->operands[0]->local == local && dtype_is(local->dtype, CLASS_FLOAT))
        text_line(&p->text, "%s += %s;", local->name, spell(p, code->operands[1], false));
    else
        text_line(&p->text, "%s = %s;", local->name, spell(p, code, false));
}

static void print_binding(struct kernel_printer *p, const struct statement *binding) {
    bool is_data = binding->code->kind != CODE_INDEX && binding->code->kind != CODE_NUMBER;
    text_line(&p->text,
              is_data ? "const ptrdiff_t %s = kiln_data_index(%s);" : "const ptrdiff_t %s = %s;",
              variable_name(p, binding->variable), spell(p, binding->code, false));
}

// A store of a vector keeps the low bits of each lane, and so does a cast between integers that
// leaves at least as many.
static const struct code *without_narrowing(const struct code *code) {
    int stored_bits = 8 * (int)dtype_size(code->dtype);
    while (code->lanes > 1 && code->kind == CODE_APPLY &&
           (code->operation == OP_CAST || code->operation == OP_BITCAST) &&
           dtype_is(code->dtype, CLASS_INTEGER) && dtype_info(code->dtype)->bits >= stored_bits &&
           dtype_is(code->operands[0]->dtype, CLASS_INTEGER))
        code = code->operands[0];
    return code;
}

static void print_store(struct kernel_printer *p, const struct statement *store) {
    const char *code = spell(p, without_narrowing(store->code), false),
               *pointer = pointer_text(p, store->buffer, store->index);
    if (store->code->lanes == 1)
        text_line(&p->text, "%s[%s] = %s;", buffer_name(p, store->buffer),
                  index_text(p, store->index), code);
    else if (store->code->dtype != DTYPE_FLOAT)
        text_line(&p->text, "kiln_store_%s(%s, %s, %s);", access_name(p, store->code->dtype, false),
                  pointer, code, index_text(p, store->active));
    else if (expr_is(store->active, store->code->lanes))
        text_line(&p->text, "kiln_store(%s, %s);", pointer, code);
    else
        text_line(&p->text, "kiln_store_part(%s, %s, %s);", pointer, code,
                  index_text(p, store->active));
}

static void list_routine_operands(struct kernel_printer *p, const struct values *operands,
                                  struct text *tensors, struct text *sizes) {
    for_each (operand, *operands) {
        text_add_item(tensors, ", ", format(p->context, "(void *)%s", buffer_name(p, operand)));
        for (int axis = 0; axis < operand->shape.rank; axis++)
            text_add_item(sizes, ", ", index_text(p, operand->shape.at[axis]));
    }
}

// A record's pointers may lack a `const`.
static const char *argument_text(struct kernel_printer *p, const struct node *node,
                                 struct foreign_argument argument) {
    if (argument.kind == ARGUMENT_NUMBER)
        return index_text(p, argument.number);
    if (argument.kind == ARGUMENT_TENSOR) {
        const struct values *tensors = argument.is_output ? &node->outputs : &node->inputs;
        return format(p->context, "%s%s", argument.field ? "(void *)" : "",
                      buffer_name(p, tensors->at[argument.position]));
    }
    struct text members = {.context = p->context};
    for_each (member, argument.members)
        text_add_item(&members, ", ",
                      format(p->context, ".%s = %s", member.field, argument_text(p, node, member)));
    return format(p->context, "&(%s){%s}", argument.type, text_string(&members));
}

// Each record starts a line.
static void print_foreign_call(struct kernel_printer *p, const struct node *node) {
    const struct foreign_call *call = node->routine->foreign;
    struct text text = {.context = p->context};
    for_each (argument, call->arguments) {
        bool breaks = argument.kind == ARGUMENT_RECORD;
        text_add(&text, "%s%s%*s%s", text.size > 0 ? "," : "", breaks ? "\n" : "",
                 breaks ? 4 * (p->text.depth + 1) : text.size > 0, "",
                 argument_text(p, node, argument));
    }
    text_line(&p->text, "%s%s(%s);", call->success ? "const int status = " : "",
              node->routine->name, text_string(&text));
    if (call->success)
        c_return_if(&p->text, format(p->context, "status != %s", call->success),
                    "KILN_RUN_DRIVER_FAILED");
}

static void print_routine_call(struct kernel_printer *p, const struct node *node) {
    if (node->routine->foreign) {
        print_foreign_call(p, node);
        return;
    }
    struct text tensors = {.context = p->context}, sizes = {.context = p->context};
    list_routine_operands(p, &node->inputs, &tensors, &sizes);
    list_routine_operands(p, &node->outputs, &tensors, &sizes);
    text_line(&p->text, "void *const tensors[] = {%s};", text_string(&tensors));
    text_line(&p->text, "const ptrdiff_t sizes[] = {%s};",
              sizes.size > 0 ? text_string(&sizes) : "0");
    text_line(&p->text, "const int status = %s(tensors, sizes);", node->routine->name);
    c_return_if(&p->text, "status != 0", "status");
}

static void print_block(struct kernel_printer *p, const struct block *block);

static void print_loop(struct kernel_printer *p, const struct statement *loop) {
    const char *name = variable_name(p, loop->variable);
    text_line(&p->text, "for (ptrdiff_t %s = %s; %s < %s; %s++) {", name,
              loop->end ? index_text(p, loop->index) : "first", name,
              loop->end ? index_text(p, loop->end) : "end", name);
    print_block(p, &loop->body);
    text_line(&p->text, "}");
}

static const char *condition_text(struct kernel_printer *p, const struct code *code) {
    if (code->kind != CODE_APPLY || code->operation != OP_AND ||
        code->operands[1]->kind != CODE_TEST)
        return spell(p, code, code->kind != CODE_TEST);
    return format(p->context, "%s && %s", condition_text(p, code->operands[0]),
                  condition_text(p, code->operands[1]));
}

static void print_branch(struct kernel_printer *p, const struct statement *branch) {
    text_line(&p->text, "if (%s) {", condition_text(p, branch->code));
    print_block(p, &branch->body);
    if (branch->otherwise.count > 0) {
        text_line(&p->text, "} else {");
        print_block(p, &branch->otherwise);
    }
    text_line(&p->text, "}");
}

static void print_block(struct kernel_printer *p, const struct block *block) {
    for_each (statement, *block) {
        switch (statement->kind) {
        case STATEMENT_DECLARE: print_declaration(p, statement->local, statement->code); break;
        case STATEMENT_ASSIGN: print_assignment(p, statement); break;
        case STATEMENT_STORE: print_store(p, statement); break;
        case STATEMENT_PREFETCH:
            text_line(
                &p->text, "kiln_prefetch(%s, %s);", buffer_name(p, statement->code->buffer),
                index_text(p, expr_times(statement->code->index,
                                         (int64_t)dtype_size(statement->code->buffer->dtype))));
            break;
        case STATEMENT_BARRIER: text_line(&p->text, "kiln_barrier();"); break;
        case STATEMENT_FOR: print_loop(p, statement); break;
        case STATEMENT_IF: print_branch(p, statement); break;
        case STATEMENT_ROUTINE: print_routine_call(p, statement->node); break;
        case STATEMENT_BIND: print_binding(p, statement); break;
        case STATEMENT_CHECK:
            text_line(&p->text, "if (kiln_is_outside(%s, %s))", spell(p, statement->code, false),
                      index_text(p, statement->end));
            text_line(&p->text, "    return %d; /* KILN_RUN_BAD_INDEX */", KILN_RUN_BAD_INDEX);
            break;
        }
    }
}

struct printed_kernel print_kernel(struct context *context, const struct kernel *kernel) {
    struct kernel_printer p = {context, kernel, {.context = context, .depth = 1}};
    struct text parameters = {.context = context};
    for_each (input, kernel->inputs)
        text_add(&parameters, "const %s *restrict %s, ", c_type(input->dtype),
                 buffer_name(&p, input));
    for_each (output, kernel->outputs)
        text_add(&parameters, "%s *restrict %s, ", c_type(output->dtype), buffer_name(&p, output));
    for_each (symbol, kernel->symbols)
        text_add(&parameters, "ptrdiff_t %s, ", leaf_name(symbol, &p));
    text_add(&parameters, "ptrdiff_t first, ptrdiff_t end");
    print_block(&p, &kernel->body);
    text_line(&p.text, "return 0;");
    return (struct printed_kernel){.parameters = text_string(&parameters),
                                   .body = text_string(&p.text)};
}
