// Finds the model's file, tells its format, and hands it to the reader of that.
#include "server/compiler/import/import.h"
#include "server/compiler/import/message.h"
#include "server/compiler/import/parser.h"
#include "server/compiler/import/tflite/tflite.h"

// Tells a file that isn't a model from one that is cut short, by its outermost fields.
static void check_outline(struct context *context, const struct compiler_file *file) {
    struct wire_reader reader = wire_open(file->bytes, file->size);
    size_t graphs = 0, opsets = 0;
    for (struct wire_field field; wire_next_field(&reader, &field);) {
        graphs += field.number == MODEL_GRAPH && field.type == WIRE_BYTES;
        opsets += field.number == MODEL_OPSET && field.type == WIRE_BYTES;
    }
    bool starts_as_model = file->bytes[0] == MODEL_IR_VERSION << 3;
    if (!reader.malformed && graphs == 1 && opsets > 0)
        return;
    if (!starts_as_model)
        refuse(context, "the model file is not an ONNX model");
    if (graphs > 1)
        refuse(context, "the model file is damaged: it holds %zu graphs", graphs);
    refuse(context, "the model file is truncated or damaged: %s\n  copy or export it again",
           reader.malformed ? format(context, "its %zu bytes end inside a field", file->size)
           : graphs == 0    ? "it has no graph"
                            : "it imports no opset");
}

static const struct compiler_file *find_model_file(const struct program *program) {
    const struct compiler_file *model = NULL;
    size_t count = 0;
    for (size_t i = 0; i < program->file_count; i++)
        if (program->files[i].role == COMPILER_MODEL && count++ == 0)
            model = &program->files[i];
    if (count != 1)
        refuse(program->context, "a request needs one model file, but this has %zu", count);
    return model;
}

struct message open_model(const struct program *program) {
    struct context *context = program->context;
    const struct compiler_file *file = find_model_file(program);
    if (is_tflite(file))
        refuse(context, "the model file is a TFLite model, which calls no functions\n  only ONNX "
                        "models are linked");
    const char *other = recognize_other_format(file->bytes, file->size);
    if (other)
        refuse(context, "the model file is %s", other);
    if (lexer_recognizes(file->bytes, file->size)) {
        struct text binary = parse_model(context, file->bytes, file->size);
        return message_open(context, "ModelProto", (const uint8_t *)binary.chars, binary.size);
    }
    check_outline(context, file);
    return message_open(context, "ModelProto", file->bytes, file->size);
}

void import_model(struct program *program) {
    const struct compiler_file *file = find_model_file(program);
    if (is_tflite(file))
        import_tflite(program, file);
    else
        read_model(program, open_model(program));
}
