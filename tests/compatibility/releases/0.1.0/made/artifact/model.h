/* The model 'model', compiled by kiln for generic. Shapes and element counts are the largest. */
#ifndef KILN_MODEL_model_H
#define KILN_MODEL_model_H

#include <stddef.h>
#include <stdint.h>

/* The flags that the target's C source must be compiled with. */
#define MODEL_CFLAGS ""
#define MODEL_WORKSPACE_SIZE 832
#define MODEL_WORKSPACE_SIZE_PER_THREAD 768
#define MODEL_WORKSPACE_ALIGNMENT 64

#define MODEL_DIMENSION_0_NAME "batch"
#define MODEL_DIMENSION_0_MIN 1
#define MODEL_DIMENSION_0_MAX 8

/* input_0: float[batch,4] */
#define MODEL_INPUT_0_NAME "x"
#define MODEL_INPUT_0_TYPE float
#define MODEL_INPUT_0_RANK 2
#define MODEL_INPUT_0_SHAPE {8, 4}
#define MODEL_INPUT_0_ELEMENTS 32

/* output_0: float[batch,4] */
#define MODEL_OUTPUT_0_NAME "y"
#define MODEL_OUTPUT_0_TYPE float
#define MODEL_OUTPUT_0_RANK 2
#define MODEL_OUTPUT_0_SHAPE {8, 4}
#define MODEL_OUTPUT_0_ELEMENTS 32

#ifdef __cplusplus
extern "C" {
#endif

/* The descriptor that every kiln artifact exports as NAME_kiln_descriptor. Generated headers carry
 * a copy of this text, so that they stand alone.
 *
 * Within one ABI version, a program and an artifact of different ages work together. Only
 * kiln_call and kiln_descriptor gain fields, at their ends, and one that is missing or zero keeps
 * the old meaning. The other structs are fixed: more about their subjects comes as a further field
 * of those two. Any result but 0 is an error, whether it is listed or not. */
#ifndef KILN_ARTIFACT_ABI
#define KILN_ARTIFACT_ABI 1

#include <stddef.h>
#include <stdint.h>

/* Whether a kiln_call or kiln_descriptor is long enough to have a field. */
#define KILN_HAS_FIELD(type, pointer, field) ((pointer)->size > offsetof(type, field))

/* What a run returns. After an error the outputs hold unspecified values. */
enum {
    KILN_RUN_OK = 0,
    KILN_RUN_BAD_ARGUMENT = 1,    /* a null pointer, a misaligned workspace or a short call */
    KILN_RUN_BAD_DIMENSION = 2,   /* a size outside its bounds, or sizes that contradict */
    KILN_RUN_UNSUPPORTED_CPU = 3, /* the CPU lacks instructions that the artifact uses */
    KILN_RUN_BAD_INDEX = 4,       /* an index in the data is out of range */
    KILN_RUN_NO_DRIVER = 5,       /* a region has no driver, or one of another ABI or back end */
    KILN_RUN_DRIVER_FAILED = 6    /* the driver returned an error */
};

/* A dimension that the caller chooses at run time. */
struct kiln_dimension {
    const char *name;
    size_t min, max;
};

struct kiln_tensor {
    const char *name;
    int32_t type;          /* ONNX's TensorProto.DataType: 1 is float, 7 is int64 */
    uint32_t element_size; /* in bytes; an element of fewer than eight bits takes a whole byte */
    size_t rank;
    const size_t *max_shape; /* each axis at its largest */
    /* For each axis, the index of the kiln_dimension that it equals, or KILN_AXIS_*. */
    const int32_t *axes;
    /* An element q stands for scale * (q - zero_point). The scale is 0 unless the tensor is
     * quantized with one such pair. */
    float scale;
    int32_t zero_point;
};

enum {
    KILN_AXIS_FIXED = -1,   /* always its max_shape */
    KILN_AXIS_COMPUTED = -2 /* outputs only: the run reports it in output_shapes */
};

/* Calls task(argument, i) once for each i below count, and waits for them all. It may use any
 * threads and any order, since no task waits for another. `count` is at most the call's threads. */
typedef void kiln_parallel_for(void *pool, void (*task)(void *argument, size_t index),
                               void *argument, size_t count);

/* What an artifact that was compiled with the option "probe" tells its caller, on the caller's
 * thread. Steps and values are numbered as in kiln's reports. Either function may be null. */
struct kiln_probe {
    void *user;
    void (*step)(void *user, size_t step, double macs, double bytes); /* as it starts */
    /* Once it is computed: as float or double, and in any order. */
    void (*value)(void *user, size_t value, int32_t type, const void *elements, size_t count);
};

/* One run. Zero it, then set `size` and the fields that apply. */
struct kiln_call {
    size_t size; /* sizeof(struct kiln_call) */
    const void *const *inputs;
    void *const *outputs;
    void *workspace; /* 64-byte aligned, of the size that the descriptor gives for `threads` */
    const size_t *dimensions;
    size_t *const *output_shapes;     /* null, or for each output room for `rank` actual sizes */
    size_t threads;                   /* the most that the artifact may use; 0 means 1 */
    kiln_parallel_for *parallel_for;  /* null keeps the run on this thread */
    void *pool;                       /* its first argument */
    const struct kiln_driver *driver; /* for an artifact with regions; see kiln_driver.h */
    const struct kiln_probe *probe;
    const char **target; /* null, or receives the name of the target whose code runs */
};

struct kiln_descriptor {
    uint32_t abi;  /* KILN_ARTIFACT_ABI */
    uint32_t size; /* sizeof(struct kiln_descriptor) */
    const char *name;
    const char *key;    /* 64 hexadecimal digits */
    const char *target; /* or several, separated by commas, of which a run takes the best it can */
    const char *cpu_features; /* that all of them need, separated by spaces: "avx2 fma" */
    size_t input_count, output_count, dimension_count;
    const struct kiln_tensor *inputs, *outputs;
    const struct kiln_dimension *dimensions;
    size_t workspace_size;            /* on one thread */
    size_t workspace_size_per_thread; /* more for each further thread */
    size_t weight_size;
    int (*run)(const struct kiln_call *call);
    const char *backend; /* the name in its description, or null if it had none */
    size_t region_count; /* a run needs a driver unless this is 0 */
    /* Null, until later fields take their places. A program that names a shared object's descriptor
     * gets a copy of it, whose size is settled when the program is linked. */
    const void *reserved[8];
};

#endif

size_t model_workspace_size(void);

/* Runs the model, and returns KILN_RUN_OK or an error. Tensors are dense and row-major at their
 * actual sizes, and don't overlap. The workspace is 64-byte aligned and may hold anything. Any
 * number of threads may run at once, each with a workspace of its own. */
int model_run(size_t dimension_0, const float *input_0, float *output_0, void *workspace);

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

/* The same, with the driver that the model's regions need. */
int model_run_with_driver(size_t dimension_0, const float *input_0, float *output_0, void *workspace, const struct kiln_driver *driver);

extern const struct kiln_descriptor model_kiln_descriptor;

#ifdef __cplusplus
}
#endif

#endif
