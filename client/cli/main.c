// The `kiln` program: picks a command, runs it, and turns its outcome into an exit status.
#include "client/base/error.h"
#include "client/cli/call.h"
#include "client/cli/command.h"
#include "client/cli/console.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static const struct command *const commands[] = {
    &compile_command, //
    &run_command,     //
    &bench_command,   //
    &check_command,   //
    &analyze_command, //
    &profile_command, //
    &diff_command,    //
    &hash_command,    //
    &link_command,    //
    &resolve_command, //
    &convert_command, //
    &stats_command,   //
    &cache_command,   //
    &targets_command, //
    &start_command,   //
    &stop_command,
};

enum { COMMAND_COUNT = sizeof commands / sizeof(struct command *) };

static void print_overview(FILE *stream) {
    fputs("usage: kiln COMMAND [ARGUMENTS]\n\n"
          "Compiles ONNX and TFLite models through a caching daemon, and runs the result.\n\n"
          "Commands:\n",
          stream);
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        fprintf(stream, "  %-10s%s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'kiln COMMAND --help' describes one, and 'kiln --version' prints the version.\n\n"
          "The daemon is the one that --server or KILN_SERVER names. Otherwise kiln starts a "
          "private\n"
          "one, with its cache in KILN_CACHE_DIR (default ~/.cache/kiln).\n\n"
          "Exit status: 0 done; 1 the model, an input or the request was refused; 2 wrong usage;\n"
          "3 the daemon is unreachable or busy; 4 kiln, its toolchain or the disk failed.\n\n"
          "Examples:\n"
          "  kiln compile resnet.onnx -o resnet.so\n"
          "  kiln run resnet.so image.npy -o results\n"
          "  kiln bench resnet.so\n",
          stream);
}

static const struct command *find_command(const char *name, struct kiln_error *error) {
    for (size_t i = 0; i < COMMAND_COUNT; i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    error_set(error, KILN_MISUSED, "unknown %s '%s'\n  'kiln --help' lists the commands",
              name[0] == '-' ? "flag" : "command", name);
    return NULL;
}

static bool print_help(char **words, size_t count, struct kiln_error *error) {
    const struct command *command = count > 0 ? find_command(words[0], error) : NULL;
    if (count == 0)
        print_overview(stdout);
    else if (command)
        command_print_help(command, stdout);
    return count == 0 || command;
}

static bool run(const struct command *command, char **words, size_t count,
                struct kiln_error *error) {
    struct arguments arguments;
    bool done = arguments_parse(command, words, count, &arguments, error);
    if (!done)
        error_append(error, "\n  usage: kiln %s %s\n  'kiln %s --help' says more", command->name,
                     command->usage, command->name);
    else if (arguments.wants_help)
        command_print_help(command, stdout);
    else
        done = command->run(&arguments, error);
    arguments_release(&arguments);
    return done;
}

// --server may come first, as it does in a build's KILN="kiln --server farm:7433".
static void move_command_to_front(char **words, size_t count) {
    size_t position =
        strcmp(words[0], "--server") == 0 ? 2 : strncmp(words[0], "--server=", 9) == 0;
    if (position >= count)
        return;
    char *command = words[position];
    memmove(words + 1, words, position * sizeof *words);
    words[0] = command;
}

static bool dispatch(char **words, size_t count, struct kiln_error *error) {
    if (count == 0) {
        print_overview(stderr);
        return fail(error, KILN_MISUSED, "%s", "");
    }
    if (strcmp(words[0], "--version") == 0) {
        printf("kiln %s\n", kiln_version());
        return true;
    }
    if (strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
        strcmp(words[0], "help") == 0)
        return print_help(words + 1, count - 1, error);
    move_command_to_front(words, count);
    const struct command *command = find_command(words[0], error);
    return command && run(command, words + 1, count - 1, error);
}

// Otherwise a file that we open could take a closed standard stream's number, and get its text.
static void occupy_standard_streams(void) {
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open("/dev/null", O_RDWR);
}

static bool flush_results(struct kiln_error *error) {
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           fail_errno(error, KILN_FAILED, "write", "standard output");
}

int main(int argc, char **argv) {
    occupy_standard_streams();
    signal(SIGXFSZ, SIG_IGN); // a file size limit then fails a write, which is cleaned up after
    struct kiln_error error;
    bool done =
        dispatch(argv + 1, argc > 0 ? (size_t)argc - 1 : 0, &error) && flush_results(&error);
    call_reraise_signal();
    if (done)
        return KILN_OK;
    if (error.message[0] != '\0')
        console_print_diagnostic(KILN_SEVERITY_ERROR, error.message);
    return error.status > KILN_FAILED ? KILN_UNAVAILABLE : (int)error.status;
}
