// A call of a function in a library that the artifact's user links, such as CMSIS-NN.
#ifndef KILN_COMPILER_FOREIGN_H
#define KILN_COMPILER_FOREIGN_H

#include "server/compiler/base/list.h"
#include "server/compiler/ir/expr.h"

enum argument_kind {
    ARGUMENT_NUMBER, // which also serves for a null pointer
    ARGUMENT_TENSOR, // the address of one of the node's inputs or outputs
    ARGUMENT_RECORD, // the address of a struct
};

struct foreign_arguments LIST_OF(struct foreign_argument);

struct foreign_argument {
    enum argument_kind kind;
    const char *field;         // within a record: the member that it sets, as in "stride.w"
    const struct expr *number; // with no symbols but those in the tensors' shapes
    bool is_output;
    size_t position; // among the inputs or the outputs
    const char *type;
    struct foreign_arguments members;
};

struct foreign_call {
    const char *prelude; // lines that the source needs once, such as the library's #include
    const char *success; // what the function returns unless it fails; null if it returns nothing
    struct foreign_arguments arguments;
};

#endif
