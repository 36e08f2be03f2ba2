// Parses a back end's description.
#include "server/compiler/backends/condition.h"

enum { DESCRIPTION_VERSION = 1, MAX_PATTERNS = 1024, MAX_NAME = 64 };

struct reader {
    struct parser parser;
    struct context *context;
    struct backend *backend;
    struct description *description;
    struct LIST_OF(struct pattern) patterns;
};

// Names go into C, JSON and tables, where a word needs no care.
static const char *parse_short_word(struct reader *r, const char *what) {
    if (r->parser.token.kind == TOKEN_WORD && r->parser.token.size > MAX_NAME)
        refuse_at(&r->parser, r->parser.token,
                  format(r->context, "a name can have %d characters at most", MAX_NAME));
    return parse_word(&r->parser, what);
}

static bool parse_choice(struct reader *r, const char *usual, const char *other) {
    if (take_if(&r->parser, usual))
        return false;
    if (!take_if(&r->parser, other))
        refuse_token(&r->parser, format(r->context, "'%s' or '%s'", usual, other));
    return true;
}

static int axis_of_letter(char letter, int rank) {
    static const char space[] = "DHW";
    if (strchr("NOCI", letter))
        return letter == 'C' || letter == 'I';
    int axis = strchr(space, letter) ? rank - (int)strlen(strchr(space, letter)) : -1;
    return axis >= 2 ? axis : -1;
}

// As letters, such as NHWC, or as the numbers of ONNX's axes.
static struct axis_order parse_order(struct reader *r) {
    struct parser *parser = &r->parser;
    struct token token = parser->token;
    struct integers axes = {0};
    if (next_is(parser, "(")) {
        for (bool more = list_open(parser, "(", ")"); more; more = list_continue(parser, ")"))
            push(r->context, &axes, parse_integer(parser, 0, MAX_RANK - 1));
    } else {
        const char *letters = parse_short_word(r, "a layout such as NHWC");
        for (const char *letter = letters; *letter; letter++)
            push(r->context, &axes, axis_of_letter(*letter, (int)strlen(letters)));
    }
    struct axis_order order = {0};
    unsigned seen = 0;
    for (; (size_t)order.rank < axes.count && order.rank < MAX_RANK; order.rank++) {
        order.axes[order.rank] = (int)axes.at[order.rank];
        seen |= order.axes[order.rank] < 0 ? 0 : 1U << (order.axes[order.rank] % (2 * MAX_RANK));
    }
    if (axes.count == 0 || axes.count > MAX_RANK || seen != axis_range(0, order.rank))
        refuse_at(parser, token,
                  "a layout names each axis once\n  reorder the letters of NCW, NCHW or NCDHW (O "
                  "and I for weights), or list axes as in (0, 2, 3, 1)");
    return order;
}

static void parse_layout(struct reader *r) {
    struct token token = r->parser.token;
    struct axis_order order = parse_order(r);
    if (r->description->layouts[order.rank].rank > 0)
        refuse_at(&r->parser, token,
                  format(r->context, "tensors of %d axes have a layout already", order.rank));
    r->description->layouts[order.rank] = order;
}

static void parse_input_layout(struct reader *r, const struct pattern *pattern,
                               struct described_pattern *described) {
    struct token token = r->parser.token;
    struct selector input = parse_selector(&r->parser, pattern);
    if (input.kind != SELECT_INPUT || input.position < 0)
        refuse_at(&r->parser, token, "a pattern's layout is for one input, such as conv.input[1]");
    push(r->context, &described->layouts, (struct input_layout){input, parse_order(r)});
}

// A type outside ONNX's own domain is a string. If kiln doesn't know that domain, a library may.
static const char *parse_operator(struct reader *r) {
    struct token token = r->parser.token;
    if (!next_is_name(&r->parser))
        refuse_token(&r->parser, "an operator, such as Conv");
    const char *type = parse_name(&r->parser), *divide = strstr(type, "::");
    bool is_builtin = !divide || strchr(type, ' ');
    const struct family *family;
    for (size_t i = 0; divide && (family = family_at(i)); i++)
        is_builtin |= string_equal(family->domain,
                                   string_from_bytes(r->context, type, (size_t)(divide - type)));
    if (is_builtin && (strchr(type, ' ') || definitions_of(r->context, type).count == 0))
        refuse_at(&r->parser, token,
                  format(r->context, "unknown operator '%s'", printable(r->context, type)));
    return type;
}

static void parse_step(struct reader *r, struct pattern *pattern,
                       struct described_pattern *described) {
    struct token token = r->parser.token;
    const char *label = parse_short_word(r, "the name of a step");
    expect(&r->parser, ":");
    size_t count = 0;
    for (; count < MAX_PATTERN_STEPS && described->labels[count]; count++)
        if (string_equal(described->labels[count], label))
            refuse_at(&r->parser, token, format(r->context, "there is a step '%s' already", label));
    if (count == MAX_PATTERN_STEPS)
        refuse_at(&r->parser, token,
                  format(r->context, "a pattern can have %d steps at most", MAX_PATTERN_STEPS));
    described->is_quantized[count] = take_if(&r->parser, "quantized");
    struct text types = {.context = r->context};
    do
        text_add_item(&types, " ", parse_operator(r));
    while (take_if(&r->parser, "|"));
    described->labels[count] = label;
    pattern->steps[count] = (struct pattern_step){text_string(&types), take_if(&r->parser, "?")};
}

static bool has_pattern(const struct reader *r, const char *name) {
    for_each (pattern, r->patterns) {
        if (string_equal(pattern.name, name))
            return true;
    }
    return false;
}

static void parse_pattern_body(struct reader *r, struct pattern *pattern) {
    struct parser *parser = &r->parser;
    struct described_pattern *described = NEW(r->context, struct described_pattern);
    pattern->details = described;
    expect(parser, "{");
    while (!take_if(parser, "}")) {
        if (token_is(token_after_next(parser), ":"))
            parse_step(r, pattern, described);
        else if (take_if(parser, "require"))
            push(r->context, &described->conditions, parse_condition(parser, pattern));
        else if (take_if(parser, "layout"))
            parse_input_layout(r, pattern, described);
        else
            refuse_token(parser, "a step such as 'conv: Conv', 'require', 'layout' or '}'");
    }
}

static void parse_pattern(struct reader *r) {
    struct token token = r->parser.token;
    struct pattern pattern = {parse_short_word(r, "the pattern's name"),
                              .check = check_described_match, .takes_quantized = true};
    if (r->patterns.count == MAX_PATTERNS)
        refuse_at(&r->parser, token,
                  format(r->context, "a description can have %d patterns at most", MAX_PATTERNS));
    if (has_pattern(r, pattern.name))
        refuse_at(&r->parser, token,
                  format(r->context, "there is a pattern '%s' already", pattern.name));
    parse_pattern_body(r, &pattern);
    bool has_needed_step = false;
    for (size_t i = 0; i < MAX_PATTERN_STEPS; i++)
        has_needed_step |= pattern.steps[i].types && !pattern.steps[i].is_optional;
    if (!has_needed_step)
        refuse_at(&r->parser, token, "a pattern needs a step that isn't optional");
    push(r->context, &r->patterns, pattern);
}

static void parse_region_rule(struct reader *r) {
    struct strings *names = parse_choice(r, "needs", "never_starts_with")
                                ? &r->description->never_first
                                : &r->description->needed;
    if (names->count > 0)
        refuse_at(&r->parser, r->parser.token, "this rule is given twice: join the names with '|'");
    do {
        struct token token = r->parser.token;
        const char *name = parse_short_word(r, "the name of a pattern");
        if (!has_pattern(r, name))
            refuse_at(&r->parser, token,
                      format(r->context, "there is no pattern '%s' above this line", name));
        push(r->context, names, name);
    } while (take_if(&r->parser, "|"));
}

static void parse_statement(struct reader *r) {
    struct parser *parser = &r->parser;
    if (take_if(parser, "pattern"))
        parse_pattern(r);
    else if (take_if(parser, "require"))
        push(r->context, &r->description->conditions, parse_condition(parser, NULL));
    else if (take_if(parser, "layout"))
        parse_layout(r);
    else if (take_if(parser, "region"))
        parse_region_rule(r);
    else if (take_if(parser, "merge"))
        r->backend->merges = !parse_choice(r, "yes", "no");
    else if (take_if(parser, "constants"))
        r->description->passes_constants = parse_choice(r, "exported", "passed");
    else
        refuse_token(parser, "'pattern', 'require', 'layout', 'region', 'merge' or 'constants'");
}

static void parse_heading(struct reader *r) {
    struct parser *parser = &r->parser;
    if (!take_if(parser, "kiln_backend"))
        refuse_token(parser, "'kiln_backend 1', with which a description starts");
    struct token token = parser->token;
    int64_t version = parse_integer(parser, 0, INT32_MAX);
    if (version != DESCRIPTION_VERSION)
        refuse_at(parser, token,
                  format(r->context,
                         "the description has version %" PRId64 ", and this kiln reads version %d",
                         version, DESCRIPTION_VERSION));
    expect(parser, "name");
    r->backend->name = parse_short_word(r, "the back end's name");
}

static const struct backend *parse_description(struct context *context,
                                               const struct compiler_file *file) {
    struct reader r = {parser_open(context, file->bytes, file->size), context,
                       NEW(context, struct backend), NEW(context, struct description)};
    *r.backend = (struct backend){.merges = true,
                                  .check = check_described_offload,
                                  .lower = lower_described_offload,
                                  .details = r.description};
    struct blame blame;
    blame_phrase(context, &blame, format(context, "back end '%s'", printable(context, file->name)));
    parse_heading(&r);
    while (r.parser.token.kind != TOKEN_END) {
        check_cancelled(context);
        parse_statement(&r);
    }
    if (r.patterns.count == 0)
        refuse_token(&r.parser, "a pattern");
    blame_end(&blame);
    r.backend->patterns = r.patterns.at;
    r.backend->pattern_count = r.patterns.count;
    return r.backend;
}

const struct backend *read_description(const struct program *program) {
    const struct backend *backend = NULL;
    for (size_t i = 0; i < program->file_count; i++) {
        if (program->files[i].role != COMPILER_BACKEND)
            continue;
        if (backend || program->options.backend)
            refuse(program->context, "a request can have only one back end");
        backend = parse_description(program->context, &program->files[i]);
    }
    return backend;
}
