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
