// The compiler's interface: bytes and options in, C text and weights out.
//
// The compiler touches no file, socket, clock or global state. A compilation may move between
// threads, but only one may use it at a time. Its steps run in this order, and after one has failed
// only compiler_close may follow:
//
//     compiler_open, [compiler_configure], [compiler_load, [compiler_generate]], compiler_close
//     compiler_open, compiler_configure, compiler_check or compiler_analyze, compiler_close
//     compiler_open, compiler_write, compiler_close
//
// Every pointer that it hands out stays valid until compiler_close.
#ifndef KILN_COMPILER_H
#define KILN_COMPILER_H

#include "proto/digest.h"

enum compiler_status {
    COMPILER_OK,
    COMPILER_REFUSED, // the model or an option is at fault
    COMPILER_CANCELLED,
    COMPILER_EXHAUSTED, // the memory limit, or the machine's memory
    COMPILER_FAILED,    // a defect in kiln, or the host's `write` failed
};

enum compiler_severity { COMPILER_ERROR, COMPILER_WARNING };

// A model that passes one of these is refused.
struct compiler_limits {
    uint64_t nodes, inlined_nodes; // as the model is written, and with its functions inlined
    uint64_t nesting;              // of subgraphs
    uint64_t folded_size;          // of a constant that is computed, in bytes
};

// Passes recurse over the nesting of subgraphs, so the stack bounds it.
enum { COMPILER_MAX_NESTING = 64 };

#define COMPILER_DEFAULT_LIMITS \
    { 2000000, 2000000, COMPILER_MAX_NESTING, UINT64_C(16) << 30 }

// What a compilation needs from its caller. Callbacks run on the thread of the current step, and
// any may be null. Each failure but a cancellation or a failed write reports an error first.
struct compiler_host {
    void *user;
    size_t memory_limit;                  // in bytes; 0 for none
    const struct compiler_limits *limits; // borrowed; null for the defaults
    // `text` is valid UTF-8 without a severity in front or a line end behind.
    void (*report)(void *user, enum compiler_severity severity, const char *text);
    void (*progress)(void *user, const char *stage);
    bool (*cancelled)(void *user);
    // Receives the program after each stage. It also turns on the checks of the debug mode.
    // Both cost time, so leave it null unless asked.
    void (*dump)(void *user, const char *stage, const char *text, size_t size);
    // Appends to the generated file `name`, a plain file name. Files come one after another, each
    // in at least one call. Returning false ends the compilation.
    bool (*write)(void *user, const char *name, const void *bytes, size_t size);
};

struct compiler_option {
    const char *name, *value;
};

enum compiler_form { COMPILER_SHARED_OBJECT, COMPILER_ARCHIVE, COMPILER_C_SOURCE };

enum compiler_architecture {
    COMPILER_ANY_ARCHITECTURE, // of portable C, and so the C compiler's own
    COMPILER_X86_64,
    COMPILER_AARCH64,
    COMPILER_CORTEX_M,
    COMPILER_ARCHITECTURE_COUNT,
};

// What the options say, known before the model is.
struct compiler_settings {
    enum compiler_form form;
    enum compiler_architecture architecture;
    const char *name; // a C identifier
    // Covers the options in a normal form and the compiler's own sources. With the graph hash, the
    // bound inputs, a back end's description and the toolchain, it decides the artifact.
    struct digest identity;
    // For the C compiler, null-terminated. Any CPU must run the entry file.
    const char *const *entry_flags;
};

// Libraries are searched in the order of their files.
enum compiler_role {
    COMPILER_MODEL,
    COMPILER_EXTERNAL_DATA,
    COMPILER_BOUND_INPUT,
    COMPILER_LIBRARY,
    COMPILER_BACKEND, // a description
};

// The bytes are borrowed until compiler_close.
struct compiler_file {
    enum compiler_role role;
    const char *name;
    const uint8_t *bytes;
    size_t size;
};

// A translation unit that defines one hidden function. Its object file depends on this text, the
// flags and the toolchain alone.
struct compiler_kernel {
    const char *text;
    size_t size;
    const char *const *flags; // for the C compiler, null-terminated
};

// The files that compiler_generate writes for a binary, beside NAME.h. To build one, compile the
// entry file, the assembly file (which includes the data file from the working directory) and each
// kernel, and link them. For C source it writes NAME.h, NAME.c and NAME_weights.c, and no others.
#define COMPILER_ENTRY_FILE "kiln-entry.c"
#define COMPILER_WEIGHTS_ASSEMBLY_FILE "kiln-weights.s"
#define COMPILER_WEIGHTS_DATA_FILE "kiln-weights.bin"
// With a back end's description, it also writes NAME and this.
#define COMPILER_REGIONS_SUFFIX "_regions.json"

struct compiler_product {
    const struct compiler_kernel *kernels; // all different; none for C source
    size_t kernel_count;
    const char *const *exports; // the only symbols that stay global, null-terminated
    uint64_t workspace_bytes, weight_bytes;
};

enum compiler_type { COMPILER_INTEGER, COMPILER_REAL, COMPILER_TEXT, COMPILER_TRUTH };

enum { COMPILER_MAX_CELL_TEXT = 1 << 16 }; // bytes, past which a text ends in "..."

struct compiler_cell {
    bool is_set;
    union {
        int64_t integer; // or a truth value
        double real;
        const char *text; // valid UTF-8
    };
};

// The columns of one table have the same count. The group is the analysis that fills it.
struct compiler_column {
    const char *table, *group, *name, *description;
    enum compiler_type type;
    const struct compiler_cell *cells;
    size_t count;
};

struct compiler_report {
    const struct compiler_column *columns;
    size_t column_count;
};

struct compilation;

// Copies `host`. Returns NULL when memory has run out.
struct compilation *compiler_open(const struct compiler_host *host);
void compiler_close(struct compilation *compilation);

// Replaces the host, for a compilation that passes from a request to a shared job.
void compiler_set_host(struct compilation *compilation, const struct compiler_host *host);

// In bytes, as the host's limit counts them.
size_t compiler_memory(const struct compilation *compilation);

// Checks the options, which takes microseconds. compiler_load doesn't need it to have run.
enum compiler_status compiler_configure(struct compilation *compilation,
                                        const struct compiler_option *options, size_t count,
                                        struct compiler_settings *settings);

// Imports and canonicalizes the model. The graph hash depends on the model, its external data and
// the definitions that it uses, and on neither the options nor the bound inputs.
enum compiler_status compiler_load(struct compilation *compilation,
                                   const struct compiler_file *files, size_t count,
                                   struct digest *graph_hash);

// Runs the remaining stages and writes the files. `key` goes into the descriptor. The product's
// kernels are there from the first write on, so that the host can start on them.
enum compiler_status compiler_generate(struct compilation *compilation, const struct digest *key,
                                       struct compiler_product *product);

// Imports the model and runs every stage short of generating code. Where the two steps above stop
// at the first stage that refuses, this goes on to report all the errors that it can find.
enum compiler_status compiler_check(struct compilation *compilation,
                                    const struct compiler_file *files, size_t count);

// Imports the model, and runs as many stages as the views of `analyses` need. Those are names,
// separated by commas.
enum compiler_status compiler_analyze(struct compilation *compilation,
                                      const struct compiler_file *files, size_t count,
                                      const char *analyses, struct compiler_report *report);

enum compiler_document {
    COMPILER_LINKED_MODEL,      // with the options exclude and standard
    COMPILER_RESOLUTION,        // which definition each operator gets, with the same options
    COMPILER_CONVERTED_LIBRARY, // from one library and no model, with the option form
};

// Makes one file, which is never empty, from a model or its libraries.
enum compiler_status compiler_write(struct compilation *compilation,
                                    enum compiler_document document,
                                    const struct compiler_option *options, size_t option_count,
                                    const struct compiler_file *files, size_t file_count,
                                    const uint8_t **bytes, size_t *size);

// A digest of the compiler's sources. A graph hash is valid only for the compiler that made it.
struct digest compiler_identity(void);

// Describes the targets one by one, and returns false past the last.
bool compiler_describe_target(size_t index, const char **name, const char **description);

#endif
