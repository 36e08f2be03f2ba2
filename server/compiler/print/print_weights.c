// Writes the weights, evaluating and packing one at a time. Equal weights are stored once.
//
// A binary gets them through .incbin. C source gets arrays of numbers that people can read, but for
// large weights rows of string literals, which gcc compiles 20 times as fast.
#include "server/compiler/base/table.h"
#include "server/compiler/primitives/evaluate.h"
#include "server/compiler/print/print.h"

enum {
    MAX_READABLE_MODEL = 1 << 20,
    ROW_BYTES = 4032, // under C99's limit for a string, and a multiple of the alignment
    NUMBERS_IN_LINE = 8,
    FLASH_ALIGNMENT = 4, // a word; wider types keep their own
    FLUSH_BYTES = 1 << 16,
};

// Beyond this on x86-64, data must not lie between the code and the rest of what it addresses.
static const size_t max_near_bytes = 1U << 30;

struct weight_writer {
    struct printer *printer;
    const char *file;
    struct text text;
    struct table written; // by digest: where a weight is
    size_t array_count;
    bool is_readable;
};

static void flush(struct weight_writer *writer, size_t threshold) {
    if (writer->text.size < threshold)
        return;
    write_file(writer->printer->context, writer->file, text_string(&writer->text),
               writer->text.size);
    writer->text.size = 0;
}

static void add_numbers(struct weight_writer *writer, enum dtype dtype, const void *data,
                        size_t count) {
    for (size_t i = 0; i < count; i++) {
        text_add(&writer->text, "%s%s,", i % NUMBERS_IN_LINE == 0 ? "\n    " : " ",
                 c_number(writer->printer->context, dtype, scalar_load(dtype, data, i)));
        flush(writer, FLUSH_BYTES);
    }
    if (count == 0)
        text_add(&writer->text, "0");
}

static void add_rows(struct weight_writer *writer, const unsigned char *bytes, size_t size) {
    for (size_t start = 0; start < size; start += ROW_BYTES) {
        char row[4 * ROW_BYTES], *at = row;
        for (size_t i = start; i < start + ROW_BYTES && i < size; i++) {
            if (bytes[i] >= ' ' && bytes[i] < 0x7f && !strchr("\"\\?", bytes[i])) {
                *at++ = (char)bytes[i];
                continue;
            }
            *at++ = '\\';
            for (int shift = 6; shift >= 0; shift -= 3)
                *at++ = (char)('0' + (bytes[i] >> shift & 7));
        }
        text_add(&writer->text, "\n    \"%.*s\",", (int)(at - row), row);
        flush(writer, FLUSH_BYTES);
    }
}

// Returns the array's number.
static size_t write_array(struct weight_writer *writer, const struct value *weight,
                          const void *data, size_t size) {
    struct printer *printer = writer->printer;
    struct context *context = printer->context;
    size_t count = size / dtype_size(weight->dtype);
    bool as_rows = !writer->is_readable && size > ROW_BYTES;
    const char *name = format(context, "%s_weight_%zu", printer->name, writer->array_count);
    const char *rows = as_rows ? format(context, "unsigned char rows[%zu][%d]; ",
                                        (size + ROW_BYTES - 1) / ROW_BYTES, ROW_BYTES)
                               : "";
    const char *declaration =
        format(context, "extern const union %s { %s%s elements[%zu]; } %s;", name, rows,
               c_type(weight->dtype), count > 0 ? count : 1, name);
    push(context, &printer->weight_declarations, declaration);
    text_add(&writer->text, "\n/* %s */\n%s\nKILN_PLACED const union %s %s = {{",
             value_type_text(context, weight), declaration, name, name);
    if (as_rows)
        add_rows(writer, data, size);
    else
        add_numbers(writer, weight->dtype, data, count);
    text_add(&writer->text, "\n}};\n");
    printer->weight_bytes += size;
    return writer->array_count++;
}

// Returns the offset.
static size_t write_bytes(struct weight_writer *writer, const void *data, size_t size) {
    static const char padding[BUFFER_ALIGNMENT];
    struct printer *printer = writer->printer;
    size_t offset = printer->weight_bytes,
           gap = (BUFFER_ALIGNMENT - size % BUFFER_ALIGNMENT) % BUFFER_ALIGNMENT;
    write_file(printer->context, writer->file, data, size);
    write_file(printer->context, writer->file, padding, gap);
    printer->weight_bytes += size + gap;
    return offset;
}

static void start_source(struct weight_writer *writer) {
    struct context *context = writer->printer->context;
    size_t total = 0;
    for_each (weight, writer->printer->program->schedule->weights)
        total += value_max_bytes(context, weight);
    writer->is_readable = total <= MAX_READABLE_MODEL;
    writer->file = format(context, "%s_weights.c", writer->printer->name);
    const char *upper = writer->printer->upper_name;
    text_add(&writer->text,
             "/* The weights of the model '%s', in the order that its kernels read them. To put "
             "them in\n"
             " * a section of their own, define %s_WEIGHTS_SECTION as its name in quotes. */\n"
             "#include <math.h>\n#include <stdint.h>\n\n"
             "#define KILN_ALIGNMENT %d\n"
             "#if defined(%s_WEIGHTS_SECTION)\n"
             "#define KILN_PLACED __attribute__((aligned(KILN_ALIGNMENT), "
             "section(%s_WEIGHTS_SECTION)))\n"
             "#elif defined(__GNUC__)\n"
             "#define KILN_PLACED __attribute__((aligned(KILN_ALIGNMENT)))\n"
             "#else\n#define KILN_PLACED\n#endif\n",
             writer->printer->name, upper,
             writer->printer->program->options.target->is_bare_metal ? FLASH_ALIGNMENT
                                                                     : BUFFER_ALIGNMENT,
             upper, upper);
    if (!writer->is_readable)
        text_add(
            &writer->text,
            "\n#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__\n"
            "#error \"the rows below are little-endian\"\n#endif\n"
            "#if __GNUC__ >= 15 || __clang_major__ >= 21\n"
            "#pragma GCC diagnostic ignored \"-Wunterminated-string-initialization\"\n#endif\n");
}

static void write_assembly(const struct printer *printer) {
    const char *name = printer->name;
    bool is_far = printer->weight_bytes > max_near_bytes &&
                  printer->program->options.target->architecture != COMPILER_AARCH64;
    const char *text = format(
        printer->context,
        "    .section %s,%%progbits\n    .balign %d\n    .globl %s_weights\n    .hidden "
        "%s_weights\n"
        "    .type %s_weights,%%object\n%s_weights:\n    .incbin \"%s\"\n    .size %s_weights,%zu\n"
        "    .section .note.GNU-stack,\"\",%%progbits\n",
        is_far ? ".lrodata,\"al\"" : ".rodata,\"a\"", BUFFER_ALIGNMENT, name, name, name, name,
        COMPILER_WEIGHTS_DATA_FILE, name, printer->weight_bytes);
    write_file(printer->context, COMPILER_WEIGHTS_ASSEMBLY_FILE, text, strlen(text));
}

// The type counts, since an array in C source has one.
static struct digest digest_weight(const struct value *weight, const void *data, size_t size) {
    struct digester digester;
    digester_start(&digester);
    digester_add_number(&digester, weight->dtype);
    digester_add(&digester, data, size);
    return digester_finish(&digester);
}

static void write_weights(struct weight_writer *writer, struct printer *variant) {
    struct context *context = variant->context;
    const struct values *weights = &variant->program->schedule->weights;
    variant->weight_at = NEW_ARRAY(context, size_t, weights->count);
    for (size_t i = 0; i < weights->count; i++) {
        struct value *weight = weights->at[i];
        size_t size = value_max_bytes(context, weight);
        void *data = evaluate(context, weight);
        struct digest content = digest_weight(weight, data, size);
        void **twin = table_slot(&writer->written, &content, sizeof content);
        variant->weight_at[i] = *twin                ? *(size_t *)*twin
                                : variant->is_source ? write_array(writer, weight, data, size)
                                                     : write_bytes(writer, data, size);
        *twin = &variant->weight_at[i];
        block_free(context, data);
    }
}

void print_weights(struct printer *printer) {
    struct weight_writer writer = {.printer = printer,
                                   .file = COMPILER_WEIGHTS_DATA_FILE,
                                   .text.context = printer->context,
                                   .written.context = printer->context};
    if (printer->is_source)
        start_source(&writer);
    for (struct printer *variant = printer; variant; variant = variant->fallback)
        write_weights(&writer, variant);
    flush(&writer, 0);
    if (!printer->is_source)
        write_assembly(printer);
}
