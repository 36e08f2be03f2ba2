/* What stands between an artifact and an accelerator. An artifact that was compiled with
 * --backend FILE calls the application's driver for each region, and its header has a copy of this
 * text. Within one ABI version the two size-prefixed structs may grow at their ends. */
#ifndef KILN_DRIVER_ABI
#define KILN_DRIVER_ABI 1

#include <stddef.h>
#include <stdint.h>

/* A dense tensor, with no more than its elements' alignment. It lasts until the call returns. */
struct kiln_operand {
    int32_t type; /* ONNX's TensorProto.DataType: 1 is float */
    size_t rank;
    const size_t *shape; /* the sizes in this run, in the order of the axes in memory */
    void *data;          /* an input's is only to be read */
};

/* One region to compute. No output overlaps another operand. */
struct kiln_region_call {
    size_t size;         /* sizeof(struct kiln_region_call) */
    const char *key;     /* the artifact's, which its file of regions has too */
    size_t region;       /* a position in that file */
    const char *pattern; /* of the region's first layer */
    size_t input_count, output_count;
    const struct kiln_operand *inputs, *outputs;
};

/* Runs of several threads may be in `run` at once, if the application shares the driver so. */
struct kiln_driver {
    uint32_t abi;        /* KILN_DRIVER_ABI */
    uint32_t size;       /* sizeof(struct kiln_driver) */
    const char *backend; /* the name in the description */
    void *user;          /* the first argument of these functions */
    /* Writes the outputs and returns 0, or else ends the run with KILN_RUN_DRIVER_FAILED. */
    int (*run)(void *user, const struct kiln_region_call *call);
    /* Only the loader calls these two, and either may be null. */
    const char *(*explain)(void *user); /* why the last `run` failed */
    void (*close)(void *user);
};

/* What a driver exports to be loaded by name, as `kiln run --driver` does. `regions` is the path of
 * the artifact's file of regions. It returns null if it can't work. */
const struct kiln_driver *kiln_driver_open(const char *regions);

#endif
