// Writes the graph for Graphviz. Nodes show their columns, and edges those of their values.
// Constants are left out.
#include "client/report/formats.h"
#include "client/report/model.h"

// Graphviz refuses a string of over 16 KiB, and draws none that long.
enum { MAX_LABEL_PART = 160 };

struct drawing {
    FILE *stream;
    struct model model;
};

// In a label, a backslash starts an escape and an ampersand an entity.
static void write_escaped(FILE *stream, const char *text) {
    size_t i = 0;
    for (; text[i] && (i < MAX_LABEL_PART || (text[i] & 0xc0) == 0x80); i++) {
        if (text[i] == '"' || text[i] == '\\')
            fprintf(stream, "\\%c", text[i]);
        else if (text[i] == '&')
            fputs("&amp;", stream);
        else if ((unsigned char)text[i] < ' ')
            fputs(text[i] == '\n' ? "\\n" : " ", stream);
        else
            putc(text[i], stream);
    }
    fputs(text[i] ? "..." : "", stream);
}

// Ends a label with a line for each of the row's cells.
static void write_findings(const struct drawing *drawing, const char *table, size_t row) {
    const struct kiln_column *column;
    for (size_t i = 0; (column = kiln_report_column(drawing->model.report, i)); i++) {
        if (is_structure(column) || !same_text(column->table, table) ||
            !cell_at(column, row).is_set)
            continue;
        char buffer[NUMBER_TEXT_SIZE];
        write_escaped(drawing->stream, column->name);
        fputs(": ", drawing->stream);
        write_escaped(drawing->stream, cell_label(column, row, buffer));
        fputs("\\l", drawing->stream);
    }
    fputs("\"];\n", drawing->stream);
}

static void write_terminal(const struct drawing *drawing, char prefix, size_t number,
                           const char *name) {
    fprintf(drawing->stream, "  %c%zu [shape=ellipse, label=\"", prefix, number);
    write_escaped(drawing->stream, name);
    fputs("\"];\n", drawing->stream);
}

static void write_region(const struct drawing *drawing, size_t region) {
    const struct model *model = &drawing->model;
    FILE *stream = drawing->stream;
    for_each_row (row, model->parameters.index, region) {
        size_t value = model_listed_value(model, &model->parameters, row);
        write_terminal(drawing, 'v', value, text_at(model->value_names, value));
    }
    for_each_row (node, model->members, region) {
        fprintf(stream, "  n%zu [label=\"", node);
        write_escaped(stream, text_at(model->operators, node));
        fputs("\\n", stream);
        write_escaped(stream, text_at(model->names, node));
        fputs(*text_at(model->names, node) ? "\\n" : "", stream);
        write_findings(drawing, "nodes", node);
        for_each_row (inner, model->subgraphs, node) {
            fprintf(stream, "  subgraph cluster_%zu {\n  label=\"", inner);
            write_escaped(stream,
                          text_at(kiln_report_find(model->report, "regions", "attribute"), inner));
            fputs("\";\n", stream);
            write_region(drawing, inner);
            fputs("  }\n", stream);
        }
    }
}

static void write_edge(const struct drawing *drawing, size_t value, char prefix, size_t target) {
    if (value == NO_ROW || model_is_constant(&drawing->model, value))
        return;
    size_t producer = model_producer(&drawing->model, value);
    fprintf(drawing->stream, "  %c%zu -> %c%zu [label=\"", producer == NO_ROW ? 'v' : 'n',
            producer == NO_ROW ? value : producer, prefix, target);
    write_findings(drawing, "values", value);
}

// An edge inside a cluster would draw both its ends into it, so the edges come last.
static void write_edges(const struct drawing *drawing) {
    const struct model *model = &drawing->model;
    for (size_t node = 0; node < model->node_count; node++) {
        for_each_row (row, model->inputs.index, node)
            write_edge(drawing, model_listed_value(model, &model->inputs, row), 'n', node);
        for_each_row (inner, model->subgraphs, node) {
            for_each_row (row, model->results.index, inner)
                write_edge(drawing, model_listed_value(model, &model->results, row), 'n', node);
        }
    }
    for_each_row (row, model->results.index, 0) {
        write_terminal(drawing, 'o', row, text_at(model->results.names, row));
        write_edge(drawing, model_listed_value(model, &model->results, row), 'o', row);
    }
}

bool write_dot(const struct listing *listing, struct kiln_error *error) {
    struct drawing drawing = {.stream = listing->stream};
    bool is_open = model_open(&drawing.model, listing->report, error);
    if (is_open) {
        fputs("digraph model {\n"
              "  node [shape=box, style=rounded, fontname=Helvetica, fontsize=11];\n"
              "  edge [fontname=Helvetica, fontsize=9];\n",
              drawing.stream);
        write_region(&drawing, 0);
        write_edges(&drawing);
        fputs("}\n", drawing.stream);
    }
    model_close(&drawing.model);
    return is_open;
}
