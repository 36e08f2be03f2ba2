/* An int8 convolution for microcontrollers: one copy of the code serves every layer, and it needs
 * no memory but its output, since taps that fall in the padding are skipped. */
#include "server/compiler/runtime/compact_convolution.h"

#include "server/compiler/ir/routine.h"
#include "server/compiler/runtime/fixed_point.h"

#include <string.h>

/* == kiln_sum_bytes == */
/* Adds a run of inputs, each times four weights, to four sums. */
static inline void kiln_sum_bytes(int32_t *sums, const int8_t *x, const int8_t *end,
                                  const int8_t *w, int32_t offset) {
    uint32_t a = (uint32_t)sums[0], b = (uint32_t)sums[1], c = (uint32_t)sums[2],
             d = (uint32_t)sums[3];
    for (; x != end; x++, w += 4) {
        const int32_t value = *x + offset;
        a += (uint32_t)(value * w[0]);
        b += (uint32_t)(value * w[1]);
        c += (uint32_t)(value * w[2]);
        d += (uint32_t)(value * w[3]);
    }
    sums[0] = (int32_t)a, sums[1] = (int32_t)b, sums[2] = (int32_t)c, sums[3] = (int32_t)d;
}

/* == kiln_sum_words == */
/* The same, where each four inputs have four weights of one filter, then of the next, and so on. */
#if defined(__ARM_FEATURE_SIMD32) && defined(__GNUC__)
static inline int32_t kiln_add_word(int32_t sum, uint32_t even, uint32_t odd, const int8_t *w) {
    uint32_t word, halves;
    memcpy(&word, w, sizeof word);
    __asm__("sxtb16 %2, %1\n\tsmlad %0, %2, %3, %0\n\tsxtb16 %1, %1, ror #8\n\tsmlad %0, %1, %4, %0"
            : "+&r"(sum), "+&r"(word), "=&r"(halves)
            : "r"(even), "r"(odd));
    return sum;
}

/* Inlined, it would run out of registers. */
__attribute__((noinline)) static void
kiln_sum_words(int32_t *sums, const int8_t *x, const int8_t *end, const int8_t *w, int32_t offset) {
    const uint32_t offsets = (uint16_t)offset * 0x10001U;
    int32_t a = sums[0], b = sums[1], c = sums[2], d = sums[3];
    for (; x != end; x += 4, w += 16) {
        uint32_t even, odd;
        memcpy(&odd, x, sizeof odd);
        __asm__("sxtab16 %0, %2, %1\n\tsxtab16 %1, %2, %1, ror #8"
                : "=&r"(even), "+r"(odd)
                : "r"(offsets));
        a = kiln_add_word(a, even, odd, w);
        b = kiln_add_word(b, even, odd, w + 4);
        c = kiln_add_word(c, even, odd, w + 8);
        d = kiln_add_word(d, even, odd, w + 12);
    }
    sums[0] = a, sums[1] = b, sums[2] = c, sums[3] = d;
}
#else
static inline void kiln_sum_words(int32_t *sums, const int8_t *x, const int8_t *end,
                                  const int8_t *w, int32_t offset) {
    for (; x != end; x += 4) {
        const int32_t a = x[0] + offset, b = x[1] + offset, c = x[2] + offset, d = x[3] + offset;
        for (int i = 0; i < 4; i++, w += 4)
            sums[i] = (int32_t)((uint32_t)sums[i] +
                                (uint32_t)(a * w[0] + b * w[1] + c * w[2] + d * w[3]));
    }
}
#endif

/* == kiln_taps == */
/* The taps along an axis that meet the input, and where the first does. */
struct kiln_taps {
    ptrdiff_t first, count, position;
};

static inline struct kiln_taps kiln_taps_at(const struct kiln_compact_layer *layer, int axis,
                                            ptrdiff_t output, ptrdiff_t taps, ptrdiff_t size) {
    const ptrdiff_t step = layer->dilation[axis];
    struct kiln_taps inside = {0, taps, output * layer->stride[axis] - layer->before[axis]};
    for (; inside.count > 0 && inside.position < 0; inside.position += step)
        inside.first++, inside.count--;
    while (inside.count > 0 && inside.position + (inside.count - 1) * step >= size)
        inside.count--;
    return inside;
}

/* == kiln_compact_sizes == */
struct kiln_compact_sizes {
    ptrdiff_t height, width, depth; /* of the input */
    ptrdiff_t rows, columns, filters, scales;
};

/* == kiln_compact_pixel == */
/* Computes every channel of one pixel of the output. */
static void kiln_compact_pixel(const struct kiln_compact_layer *layer, void *const *tensors,
                               const struct kiln_compact_sizes *size, const int8_t *image,
                               struct kiln_taps rows, struct kiln_taps columns, int8_t *y) {
    const int32_t *bias = (const int32_t *)tensors[2], *scales = (const int32_t *)tensors[3];
    const ptrdiff_t width = size->width, depth = size->depth, filters = size->filters;
    const ptrdiff_t weight_row = size->columns * depth * KILN_FILTER_BLOCK;
    const ptrdiff_t input_row = layer->dilation[0] * width * depth;
    const ptrdiff_t scale_step = size->scales > 1 ? 2 : 0;
    /* Without a dilation, the taps of a row are one run. */
    const ptrdiff_t runs = layer->dilation[1] == 1 ? columns.count > 0 : columns.count;
    const ptrdiff_t length = (layer->dilation[1] == 1 ? columns.count : 1) * depth;
    const ptrdiff_t corner = (rows.position * width + columns.position) * depth;
    const int8_t *block = (const int8_t *)tensors[1] + rows.first * weight_row +
                          columns.first * depth * KILN_FILTER_BLOCK;
    for (ptrdiff_t filter = 0; filter < filters; filter += KILN_FILTER_BLOCK) {
        const ptrdiff_t count =
            filters - filter < KILN_FILTER_BLOCK ? filters - filter : KILN_FILTER_BLOCK;
        int32_t sums[KILN_FILTER_BLOCK];
        memcpy(sums, bias + filter, sizeof sums);
        for (ptrdiff_t run = 0; run < runs; run++) {
            ptrdiff_t from = corner + run * layer->dilation[1] * depth;
            ptrdiff_t weights = filter / KILN_FILTER_BLOCK * size->rows * weight_row +
                                run * depth * KILN_FILTER_BLOCK;
            for (ptrdiff_t row = 0; row < rows.count;
                 row++, from += input_row, weights += weight_row) {
                const int8_t *x = image + from;
                if (depth % 4 == 0)
                    kiln_sum_words(sums, x, x + length, block + weights, layer->input_offset);
                else
                    kiln_sum_bytes(sums, x, x + length, block + weights, layer->input_offset);
            }
        }
        for (ptrdiff_t i = 0; i < count; i++, scales += scale_step) {
            int32_t value = layer->rounds_twice
                                ? kiln_rescale_twice_signed(sums[i], scales[0], scales[1])
                                : kiln_rescale_once_signed(sums[i], scales[0], scales[1]);
            value = (int32_t)((uint32_t)value + (uint32_t)layer->output_offset);
            value = value < layer->least ? layer->least : value;
            *y++ = (int8_t)(value > layer->most ? layer->most : value);
        }
    }
}

/* == kiln_compact_convolution == */
/* Takes x[batch, height, width, depth], weights[block of filters, row, column, 4 * depth], the bias
 * for whole blocks, multipliers and shifts as [1 or filters, 2], and a kiln_compact_layer. */
static int kiln_compact_convolution(void *const *tensors, const ptrdiff_t *sizes) {
    struct kiln_compact_layer layer;
    memcpy(&layer, tensors[4], sizeof layer);
    const struct kiln_compact_sizes size = {.height = sizes[1],
                                            .width = sizes[2],
                                            .depth = sizes[3],
                                            .rows = sizes[5],
                                            .columns = sizes[6],
                                            .scales = sizes[9],
                                            .filters = sizes[15]};
    const ptrdiff_t batch = sizes[0], height = sizes[13], width = sizes[14];
    const int8_t *image = (const int8_t *)tensors[0];
    int8_t *y = (int8_t *)tensors[5];
    for (ptrdiff_t n = 0; n < batch; n++, image += size.height * size.width * size.depth) {
        for (ptrdiff_t i = 0; i < height; i++) {
            const struct kiln_taps rows = kiln_taps_at(&layer, 0, i, size.rows, size.height);
            for (ptrdiff_t j = 0; j < width; j++, y += size.filters)
                kiln_compact_pixel(&layer, tensors, &size, image, rows,
                                   kiln_taps_at(&layer, 1, j, size.columns, size.width), y);
        }
    }
    return 0;
}

/* == end == */
const struct routine compact_convolution_routine = {"kiln_compact_convolution",
                                                    kiln_compact_convolution};
