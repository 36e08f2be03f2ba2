/* The model 'model', compiled by kiln. Operators are numbered in the order that they run. */
#include "model.h"

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Hides where an index comes from. If gcc 12.2 sees that it is the 0 or 1 of a comparison, its
 * vectorizer indexes by the comparison's mask instead, and reads the wrong element. */
static inline ptrdiff_t kiln_data_index(int64_t index) {
    ptrdiff_t at = (ptrdiff_t)index;
#if defined(__GNUC__) && !defined(__clang__)
    __asm__("" : "+r"(at));
#endif
    return at;
}

static inline float kiln_maximum_float(float a, float b) {
    return a > b || a != a ? a : b;
}

#ifdef __GNUC__
#define KILN_NO_INLINE __attribute__((noinline))
#else
#define KILN_NO_INLINE
#endif

extern const union model_weight_0 { float elements[4]; } model_weight_0;
extern const union model_weight_1 { uint8_t elements[8]; } model_weight_1;
extern const union model_weight_2 { float elements[2]; } model_weight_2;
extern const union model_weight_3 { int64_t elements[4]; } model_weight_3;
extern const union model_weight_4 { uint8_t elements[16]; } model_weight_4;

static int run_region(const struct kiln_call *call, size_t region, const char *pattern,
                      const struct kiln_operand *operands, size_t inputs, size_t outputs) {
    const struct kiln_descriptor *const own = &model_kiln_descriptor;
    const struct kiln_driver *const driver =
        KILN_HAS_FIELD(struct kiln_call, call, driver) ? call->driver : 0;
    const struct kiln_region_call work = {
        sizeof work, own->key, region, pattern, inputs, outputs, operands, operands + inputs};
    if (!driver || driver->abi != KILN_DRIVER_ABI ||
        !KILN_HAS_FIELD(struct kiln_driver, driver, run) || !driver->run || !driver->backend ||
        strcmp(driver->backend, own->backend) != 0)
        return KILN_RUN_NO_DRIVER;
    return driver->run(driver->user, &work) == 0 ? KILN_RUN_OK : KILN_RUN_DRIVER_FAILED;
}

/* #3 ReduceMean, #4 Sub, #5 Mul, #6 ReduceMean, #7 acme::AddScalar, #8 Sqrt, #9 Div, #11 Mul, ...: float[batch,4] -> float[batch,4] */
KILN_NO_INLINE static int kernel_0(const float *restrict in0, const float *restrict w1, const uint8_t *restrict w2, const float *restrict w3, const int64_t *restrict w4, const uint8_t *restrict w5, float *restrict out0, float *restrict out1, float *restrict out2, float *restrict out3, float *restrict out4, float *restrict out5, float *restrict out6, float *restrict out7, ptrdiff_t size0, ptrdiff_t first, ptrdiff_t end) {
    for (ptrdiff_t task = first; task < end; task++) {
        for (ptrdiff_t i1 = 0; i1 < size0; i1++) {
            float total0 = 0;
            for (ptrdiff_t k2 = 0; k2 < 4; k2++) {
                total0 += in0[i1 * 4 + k2];
            }
            out0[i1] = total0 / 4.0f;
        }
        for (ptrdiff_t i3 = 0; i3 < size0; i3++) {
            for (ptrdiff_t i4 = 0; i4 < 4; i4++) {
                out1[i3 * 4 + i4] = in0[i3 * 4 + i4] - out0[i3];
            }
        }
        for (ptrdiff_t i5 = 0; i5 < size0; i5++) {
            float total1 = 0;
            for (ptrdiff_t k6 = 0; k6 < 4; k6++) {
                total1 += out1[i5 * 4 + k6] * out1[i5 * 4 + k6];
            }
            out2[i5] = sqrtf((total1 / 4.0f) + 0.25f);
        }
        for (ptrdiff_t i7 = 0; i7 < size0; i7++) {
            float total2 = 0;
            float total3 = 0;
            float total4 = 0;
            float total5 = 0;
            for (ptrdiff_t k8 = 0; k8 < 2; k8++) {
                float padded6 = 0.0f;
                if (k8 < 1) {
                    padded6 = (out1[i7 * 4 - k8] / out2[i7]) * w1[-k8];
                }
                const float t7 = w2[k8] ? (padded6 * w3[k8]) : 0.0f;
                total2 += t7;
                const float t8 = ((out1[i7 * 4 + 1 - k8] / out2[i7]) * w1[1 - k8]) * w3[k8];
                total3 += w2[k8 + 2] ? t8 : 0.0f;
                const float t9 = ((out1[i7 * 4 + 2 - k8] / out2[i7]) * w1[2 - k8]) * w3[k8];
                total4 += w2[k8 + 4] ? t9 : 0.0f;
                const float t10 = ((out1[i7 * 4 + 3 - k8] / out2[i7]) * w1[3 - k8]) * w3[k8];
                total5 += w2[k8 + 6] ? t10 : 0.0f;
            }
            out3[i7 * 4] = total2;
            out3[i7 * 4 + 1] = total3;
            out3[i7 * 4 + 2] = total4;
            out3[i7 * 4 + 3] = total5;
        }
        for (ptrdiff_t i9 = 0; i9 < size0; i9++) {
            for (ptrdiff_t i10 = 0; i10 < 4; i10++) {
                const int64_t t11 = w4[i10];
                const ptrdiff_t at11 = kiln_data_index(t11);
                out4[i9 * 4 + i10] = (-1.0f) * out3[i9 * 4 + at11];
            }
        }
        for (ptrdiff_t i12 = 0; i12 < size0; i12++) {
            float total12 = -INFINITY;
            for (ptrdiff_t k13 = 0; k13 < 4; k13++) {
                total12 = kiln_maximum_float(out4[i12 * 4 + k13], total12);
            }
            out5[i12] = total12 / 2.0f;
        }
        for (ptrdiff_t i14 = 0; i14 < size0; i14++) {
            for (ptrdiff_t i15 = 0; i15 < 4; i15++) {
                out6[i14 * 4 + i15] = fabsf(out4[i14 * 4 + i15]);
            }
        }
        for (ptrdiff_t i16 = 0; i16 < size0; i16++) {
            for (ptrdiff_t i17 = 0; i17 < 4; i17++) {
                float total13 = 0;
                for (ptrdiff_t k18 = 0; k18 < 4; k18++) {
                    total13 += w5[i17 * 4 + k18] ? out6[i16 * 4 + k18] : 0.0f;
                }
                const float t14 = tanhf(out4[i16 * 4 + i17] - out5[i16]) + total13;
                out7[i16 * 4 + i17] = t14;
            }
        }
    }
    return 0;
}

KILN_NO_INLINE static int run_part_0(const struct kiln_call *call, ptrdiff_t *size) {
    const size_t scratch = 128;
    unsigned char *const workspace = (unsigned char *)call->workspace;
    (void)workspace, (void)scratch, (void)size;
    int status = KILN_RUN_OK;
    /* Region 0: 1 of the back end's layers, from #0 on */
    {
        const struct kiln_operand operands[] = {
            {1, 2, (const size_t[]){(size_t)(size[0]), 4}, (void *)(const float *)call->inputs[0]},
            {1, 2, (const size_t[]){(size_t)(size[0]), 4}, (void *)(float *)(workspace + 0)},
        };
        if ((status = run_region(call, 0, "dense", operands, 1, 1)) != 0)
            return status;
    }
    /* #3 ReduceMean, #4 Sub, #5 Mul, #6 ReduceMean, #7 acme::AddScalar, #8 Sqrt, #9 Div, #11 Mul, ...: float[batch,4] -> float[batch,4] */
    kernel_0((float *)(workspace + 0), model_weight_0.elements, model_weight_1.elements, model_weight_2.elements, model_weight_3.elements, model_weight_4.elements, (float *)(workspace + scratch + 0), (float *)(workspace + scratch + 64), (float *)(workspace + scratch + 192), (float *)(workspace + scratch + 256), (float *)(workspace + scratch + 384), (float *)(workspace + scratch + 512), (float *)(workspace + scratch + 576), (float *)call->outputs[0], size[0], 0, 1);
    return status;
}

static int run_steps(const struct kiln_call *call, ptrdiff_t *size) {
    int status = run_part_0(call, size);
    return status;
}

static int run_best(const struct kiln_call *call, ptrdiff_t *size) {
    if (KILN_HAS_FIELD(struct kiln_call, call, target) && call->target)
        *call->target = "generic";
    return run_steps(call, size);
}

static const struct kiln_dimension dimensions[] = {
    {"batch", 1, 8},
};

static const struct kiln_tensor inputs[] = {
    {"x", 1, 4, 2, (const size_t[]){8, 4}, (const int32_t[]){0, KILN_AXIS_FIXED}, 0.0f, 0},
};

static const struct kiln_tensor outputs[] = {
    {"y", 1, 4, 2, (const size_t[]){8, 4}, (const int32_t[]){0, KILN_AXIS_FIXED}, 0.0f, 0},
};

static int run_call(const struct kiln_call *call) {
    ptrdiff_t size[1] = {0};
    if (!call || !KILN_HAS_FIELD(struct kiln_call, call, driver))
        return KILN_RUN_BAD_ARGUMENT;
    if (!call->workspace || (uintptr_t)call->workspace % 64 != 0)
        return KILN_RUN_BAD_ARGUMENT;
    if (!call->dimensions)
        return KILN_RUN_BAD_ARGUMENT;
    if (call->dimensions[0] < dimensions[0].min || call->dimensions[0] > dimensions[0].max)
        return KILN_RUN_BAD_DIMENSION;
    size[0] = (ptrdiff_t)call->dimensions[0];
    if (!call->inputs)
        return KILN_RUN_BAD_ARGUMENT;
    if (!call->inputs[0])
        return KILN_RUN_BAD_ARGUMENT;
    if (!call->outputs)
        return KILN_RUN_BAD_ARGUMENT;
    if (!call->outputs[0])
        return KILN_RUN_BAD_ARGUMENT;
    const int status = run_best(call, size);
    if (status == KILN_RUN_OK && call->output_shapes) {
        call->output_shapes[0][0] = (size_t)(size[0]);
        call->output_shapes[0][1] = (size_t)(4);
    }
    return status;
}

size_t model_workspace_size(void) {
    return MODEL_WORKSPACE_SIZE;
}

int model_run(size_t dimension_0, const float *input_0, float *output_0, void *workspace) {
    const size_t chosen[] = {dimension_0};
    const void *const from[] = {input_0};
    void *const to[] = {output_0};
    const struct kiln_call call = {sizeof call, from, to, workspace, chosen, 0, 1, 0, 0, 0, 0, 0};
    return run_call(&call);
}

int model_run_with_driver(size_t dimension_0, const float *input_0, float *output_0, void *workspace, const struct kiln_driver *driver) {
    const size_t chosen[] = {dimension_0};
    const void *const from[] = {input_0};
    void *const to[] = {output_0};
    const struct kiln_call call = {sizeof call, from, to, workspace, chosen, 0, 1, 0, 0, driver, 0, 0};
    return run_call(&call);
}

const struct kiln_descriptor model_kiln_descriptor = {
    .abi = KILN_ARTIFACT_ABI,
    .size = sizeof(struct kiln_descriptor),
    .name = "model",
    .key = "66ff6f4d80eaf21a777d536d782d68e8d7fa9e2a6b3ff29588a581c7ade3a5fd",
    .target = "generic",
#ifdef KILN_SKIP_CPU_CHECK
    .cpu_features = "",
#else
    .cpu_features = "",
#endif
    .input_count = 1,
    .output_count = 1,
    .dimension_count = 1,
    .inputs = inputs,
    .outputs = outputs,
    .dimensions = dimensions,
    .workspace_size = MODEL_WORKSPACE_SIZE,
    .workspace_size_per_thread = MODEL_WORKSPACE_SIZE_PER_THREAD,
    .weight_size = 80,
    .run = run_call,
    .backend = "npu",
    .region_count = 1,
};
