// kiln run: runs an artifact once, from tensor files to tensor files.
#include "client/base/error.h"
#include "client/base/path.h"
#include "client/cli/runner.h"
#include "client/loader/tensor_file.h"

#include <stdlib.h>
#include <string.h>

static const char *const extensions[] = {[KILN_FORMAT_NPY] = "npy", [KILN_FORMAT_PB] = "pb"};

static bool parse_format(const char *text, enum kiln_format *format, struct kiln_error *error) {
    *format = text && strcmp(text, "pb") == 0 ? KILN_FORMAT_PB : KILN_FORMAT_NPY;
    return !text || strcmp(text, extensions[*format]) == 0 ||
           fail(error, KILN_MISUSED, "--format needs npy or pb, not '%s'", text);
}

static bool check_output_types(const struct kiln_descriptor *descriptor, enum kiln_format format,
                               struct kiln_error *error) {
    for (size_t i = 0; i < descriptor->output_count; i++) {
        const struct kiln_tensor *output = &descriptor->outputs[i];
        if (!kiln_format_holds(format, output->type))
            return fail(error, KILN_REFUSED,
                        "output '%s' is %s, which a .npy file can't hold\n  add --format pb",
                        output->name, kiln_type_name(output->type));
    }
    return true;
}

struct output {
    char path[PATH_MAX];
    struct staged_file file;
};

// None is replaced until all are written, so that a failure can't leave a mix of two runs.
static bool write_outputs(const struct runner *runner, const char *folder, enum kiln_format format,
                          struct kiln_error *error) {
    size_t count = runner->descriptor->output_count;
    struct output *outputs = calloc(count + 1, sizeof *outputs);
    if (!outputs)
        return fail_memory(error);
    bool written = true;
    for (size_t i = 0; written && i < count; i++)
        written =
            path_format(outputs[i].path, error, "%s/output_%zu.%s", folder, i,
                        extensions[format]) &&
            tensor_file_stage(&outputs[i].file, kiln_session_output(runner->session, i),
                              runner->descriptor->outputs[i].name, format, outputs[i].path, error);
    for (size_t i = 0; i < count; i++) {
        written = written && staged_file_publish(&outputs[i].file, error);
        staged_file_discard(&outputs[i].file);
    }
    free(outputs);
    return written;
}

static bool run(const struct arguments *arguments, struct kiln_error *error) {
    enum kiln_format format;
    if (!parse_format(arguments_value(arguments, "format"), &format, error))
        return false;
    struct runner runner;
    bool done = runner_open(&runner, arguments, error) &&
                check_output_types(runner.descriptor, format, error) &&
                runner_read_inputs(&runner, arguments, error) && runner_run(&runner, error) &&
                write_outputs(&runner, arguments_value(arguments, "output"), format, error);
    runner_close(&runner);
    return done;
}

static const struct flag flags[] = {
    {.name = "output",
     .letter = 'o',
     .value = "DIR",
     .required = true,
     .help = "the folder for output_0.npy, output_1.npy and so on"},
    {.name = "format",
     .value = "npy|pb",
     .help = "NumPy files (the default), or ONNX TensorProto files"},
    {0},
};

const struct command run_command = {
    .name = "run",
    .summary = "run a compiled model on tensor files",
    .usage = "ARTIFACT.so INPUT... -o DIR [FLAGS]",
    .description =
        "Runs a shared object from 'kiln compile' once, without a daemon. Each INPUT is a .npy or\n"
        "ONNX TensorProto file, in the graph's order or as NAME=FILE. Their shapes set any free\n"
        "dimensions.",
    .examples = "  kiln run resnet.so image.npy -o results\n"
                "  kiln run bert.so mask=mask.pb ids=ids.pb -o results --format pb",
    .flags = {flags, runner_flags},
    .first_operand = "ARTIFACT.so",
    .more_operands = true,
    .run = run,
};
