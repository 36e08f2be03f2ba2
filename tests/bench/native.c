// The loops that the benchmark can't leave to Python.
#include <kiln_artifact.h>

int repeat_kiln(const struct kiln_descriptor *descriptor, const struct kiln_call *call,
                size_t count) {
    int status = KILN_RUN_OK;
    while (count-- > 0 && status == KILN_RUN_OK)
        status = descriptor->run(call);
    return status;
}

// OrtApi::Run, which returns null or an error.
typedef void *onnxruntime_run(void *session, void *options, void *input_names, void *inputs,
                              size_t input_count, void *output_names, size_t output_count,
                              void *outputs);

void *repeat_onnxruntime(onnxruntime_run *run, void *session, void *input_names, void *inputs,
                         size_t input_count, void *output_names, size_t output_count, void *outputs,
                         size_t count) {
    void *error = NULL;
    while (count-- > 0 && !error)
        error = run(session, NULL, input_names, inputs, input_count, output_names, output_count,
                    outputs);
    return error;
}

#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif

// Enough independent chains to fill two multiply-add units, and few enough for 16 registers.
enum { CHAINS = 12 };

typedef float vector __attribute__((vector_size(LANES * sizeof(float))));

// Does nothing but multiply-adds in registers, and returns how many operations that was.
double multiply_add(size_t count) {
    static volatile float seed = 0.5F;
    const vector half = seed + (vector){0};
    vector sums[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        sums[i] = half + (float)i;
    for (size_t step = 0; step < count; step++)
#pragma GCC unroll 12
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * half + half;
    for (int i = 1; i < CHAINS; i++)
        sums[0] += sums[i];
    volatile vector kept = sums[0];
    (void)kept;
    return 2.0 * LANES * CHAINS * (double)count;
}
