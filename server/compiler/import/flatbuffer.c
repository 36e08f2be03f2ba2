// Follows the offsets of a FlatBuffer, checking each.
#include "server/compiler/import/flatbuffer.h"

#include "server/compiler/base/text.h"

// A table starts with the distance back to its vtable. That holds its own size, the table's, and
// then each field's offset in the table.
enum { OFFSET_BYTES = 4, ENTRY_BYTES = 2, VTABLE_HEAD_BYTES = 4 };

static _Noreturn void refuse_damage(const struct flat_file *file, const char *fault) {
    refuse(file->context, "the model file is truncated or damaged: %s\n  copy or export it again",
           fault);
}

const uint8_t *flat_bytes(const struct flat_file *file, uint64_t offset, uint64_t size) {
    if (offset > file->size || size > file->size - offset)
        refuse_damage(file, format(file->context, "it points past its %zu bytes", file->size));
    return file->bytes + offset;
}

static union scalar load(const struct flat_file *file, size_t offset, enum dtype dtype) {
    return scalar_load(dtype, flat_bytes(file, offset, dtype_size(dtype)), 0);
}

static size_t load_size(const struct flat_file *file, size_t offset, enum dtype dtype) {
    return (size_t)load(file, offset, dtype).integer;
}

static size_t follow(const struct flat_file *file, size_t offset) {
    return offset + load_size(file, offset, DTYPE_UINT32);
}

static struct flat_table open_table(const struct flat_file *file, size_t start) {
    size_t vtable = start - load_size(file, start, DTYPE_INT32);
    size_t size = load_size(file, vtable, DTYPE_UINT16);
    if (size < VTABLE_HEAD_BYTES)
        refuse_damage(file, "a table has no list of fields");
    return (struct flat_table){file, start, vtable + VTABLE_HEAD_BYTES,
                               (size - VTABLE_HEAD_BYTES) / ENTRY_BYTES};
}

struct flat_table flat_root(const struct flat_file *file) {
    return open_table(file, follow(file, 0));
}

// 0 if the field is absent.
static size_t locate(struct flat_table table, size_t field) {
    if (field >= table.field_count)
        return 0;
    size_t offset = load_size(table.file, table.offsets + field * ENTRY_BYTES, DTYPE_UINT16);
    return offset > 0 ? table.start + offset : 0;
}

bool flat_has(struct flat_table table, size_t field) {
    return locate(table, field) > 0;
}

int64_t flat_integer(struct flat_table table, size_t field, enum dtype dtype, int64_t fallback) {
    size_t at = locate(table, field);
    return at > 0 ? load(table.file, at, dtype).integer : fallback;
}

float flat_float(struct flat_table table, size_t field) {
    size_t at = locate(table, field);
    return at > 0 ? (float)load(table.file, at, DTYPE_FLOAT).real : 0;
}

struct flat_table flat_child(struct flat_table table, size_t field) {
    size_t at = locate(table, field);
    return at > 0 ? open_table(table.file, follow(table.file, at))
                  : (struct flat_table){.file = table.file};
}

struct flat_vector flat_numbers(struct flat_table table, size_t field, enum dtype dtype) {
    struct flat_vector vector = {.file = table.file, .dtype = dtype};
    size_t at = locate(table, field);
    if (at > 0) {
        at = follow(table.file, at);
        vector.count = load_size(table.file, at, DTYPE_UINT32);
        vector.start = at + OFFSET_BYTES;
        flat_bytes(table.file, vector.start, vector.count * dtype_size(dtype));
    }
    return vector;
}

struct flat_vector flat_tables(struct flat_table table, size_t field) {
    return flat_numbers(table, field, DTYPE_UINT32);
}

const char *flat_string(struct flat_table table, size_t field) {
    struct flat_vector bytes = flat_numbers(table, field, DTYPE_UINT8);
    return string_from_bytes(table.file->context, table.file->bytes + bytes.start, bytes.count);
}

static size_t element_offset(struct flat_vector vector, size_t index) {
    if (index >= vector.count)
        refuse_damage(vector.file,
                      format(vector.file->context, "it refers to entry %td of a list of %zu",
                             (ptrdiff_t)index, vector.count));
    return vector.start + index * dtype_size(vector.dtype);
}

union scalar flat_number_at(struct flat_vector vector, size_t index) {
    return load(vector.file, element_offset(vector, index), vector.dtype);
}

struct flat_table flat_table_at(struct flat_vector vector, size_t index) {
    return open_table(vector.file, follow(vector.file, element_offset(vector, index)));
}
