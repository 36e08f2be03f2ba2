/* TFLite's softmax of int8, to 256ths. Fractions have 31 bits unless a comment says otherwise. */
#include "server/compiler/ir/routine.h"
#include "server/compiler/runtime/fixed_point.h"

/* == kiln_fixed_reciprocal == */
/* 1 / (2 * half), for a half in [1/2, 1). Newton's method, from 48/17 - 32/17 * half, in 29 bits.
 */
static int32_t kiln_fixed_reciprocal(int32_t half) {
    const int64_t one = 1 << 29;
    int32_t x = (int32_t)((48 * one + 8) / 17) +
                kiln_rescale_twice_signed(half, -(int32_t)((32 * one + 8) / 17), 0);
    for (int step = 0; step < 3; step++) {
        const int32_t error = (int32_t)one - kiln_rescale_twice_signed(half, x, 0);
        x += 4 * kiln_rescale_twice_signed(x, error, 0);
    }
    return x > INT32_MAX / 2 ? INT32_MAX : 2 * x;
}

/* == kiln_fixed_softmax == */
/* Takes x[rows, length], and the exponential of each distance below a row's maximum. */
static int kiln_fixed_softmax(void *const *tensors, const ptrdiff_t *sizes) {
    const int8_t *x = (const int8_t *)tensors[0];
    const int32_t *powers = (const int32_t *)tensors[1];
    int8_t *y = (int8_t *)tensors[2];
    const ptrdiff_t rows = sizes[0], length = sizes[1];
    for (ptrdiff_t row = 0; length > 0 && row < rows; row++, x += length, y += length) {
        int8_t top = INT8_MIN;
        for (ptrdiff_t i = 0; i < length; i++)
            if (x[i] > top)
                top = x[i];
        uint32_t sum = 0; /* with 19 bits of fraction */
        for (ptrdiff_t i = 0; i < length; i++)
            sum += ((uint32_t)powers[top - x[i]] + (1U << 11)) >> 12;
        int32_t shift = 35;
        for (; sum < 1U << 31; sum <<= 1)
            shift--;
        const int32_t reciprocal = kiln_fixed_reciprocal((int32_t)(sum >> 1));
        for (ptrdiff_t i = 0; i < length; i++) {
            const int32_t steps =
                shift > 31 ? 0 : kiln_rescale_twice_signed(powers[top - x[i]], reciprocal, -shift);
            y[i] = (int8_t)((steps < UINT8_MAX ? steps : UINT8_MAX) + INT8_MIN);
        }
    }
    return 0;
}

/* == end == */
const struct routine fixed_softmax_routine = {"kiln_fixed_softmax", kiln_fixed_softmax};
