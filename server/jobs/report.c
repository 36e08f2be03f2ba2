// Turns the compiler's columns into the protocol's.
#include "server/jobs/report.h"

#include "proto/grpc.h"

static const kiln_v1_Column_Type types[] = {
    [COMPILER_INTEGER] = kiln_v1_Column_Type_INTEGER,
    [COMPILER_REAL] = kiln_v1_Column_Type_REAL,
    [COMPILER_TEXT] = kiln_v1_Column_Type_TEXT,
    [COMPILER_TRUTH] = kiln_v1_Column_Type_TRUTH,
};

static kiln_v1_Cell encode_cell(enum compiler_type type, struct compiler_cell cell) {
    if (!cell.is_set)
        return (kiln_v1_Cell){0};
    if (type == COMPILER_TEXT)
        return (kiln_v1_Cell){.text = wire_string(cell.text)};
    if (type == COMPILER_REAL)
        return (kiln_v1_Cell){.has_real = true, .real = cell.real};
    return (kiln_v1_Cell){.has_integer = true, .integer = cell.integer};
}

bool report_next_part(struct report_reader *reader, kiln_v1_Cell cells[REPORT_PART_CELLS],
                      kiln_v1_Column *part) {
    if (reader->column == reader->report.column_count)
        return false;
    const struct compiler_column *column = &reader->report.columns[reader->column];
    size_t count = 0, text_size = 0;
    while (reader->row < column->count && count < REPORT_PART_CELLS &&
           text_size < GRPC_CHUNK_SIZE) {
        cells[count] = encode_cell(column->type, column->cells[reader->row++]);
        text_size += cells[count++].text.size;
    }
    *part = (kiln_v1_Column){
        .table = wire_string(column->table),
        .name = wire_string(column->name),
        .group = wire_string(column->group),
        .description = wire_string(column->description),
        .type = types[column->type],
        .cells = WIRE_LIST(cells, count),
    };
    if (reader->row == column->count)
        *reader = (struct report_reader){reader->report, reader->column + 1, 0};
    return true;
}
