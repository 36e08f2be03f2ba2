/* 1 / sqrt(x) as a multiplier and a shift, with the roundings that TFLite makes. */
#include "server/compiler/ir/routine.h"
#include "server/compiler/runtime/fixed_point.h"

/* == kiln_fixed_inverse_root == */
/* 1 / sqrt(x / 2^28) with 28 bits of fraction, for an x from 2^27 to below 2^29. It takes five
 * steps of Newton's method towards the inverse root of half that. */
static int32_t kiln_fixed_inverse_root(int32_t x) {
    const int32_t one = 1 << 28, half = ((x >> 1) + 1) >> 1, root_of_half = 1518500250;
    int32_t y = one;
    for (int step = 0; step < 5; step++) {
        const int32_t square = kiln_rescale_twice_signed(y, y, 0);
        const int32_t cube = kiln_rescale_twice_signed(square, y, 0);
        y = 8 * (kiln_rescale_twice_signed(one + one / 2, y, 0) -
                 kiln_rescale_twice_signed(half, cube < 1 << 25 ? 64 * cube : INT32_MAX, 0));
    }
    return kiln_rescale_twice_signed(y, root_of_half, 0);
}

/* == kiln_inverse_roots == */
/* Takes a vector, and gives its multipliers and its shifts. Anything below 2 counts as 1. */
static int kiln_inverse_roots(void *const *tensors, const ptrdiff_t *sizes) {
    const int32_t *numbers = (const int32_t *)tensors[0];
    int32_t *multipliers = (int32_t *)tensors[1], *shifts = (int32_t *)tensors[2];
    for (ptrdiff_t i = 0; i < sizes[0]; i++) {
        int32_t x = numbers[i], shift = -11;
        multipliers[i] = INT32_MAX;
        shifts[i] = 0;
        if (x <= 1)
            continue;
        for (; x >= 1 << 29; x /= 4)
            shift--;
        for (; x < 1 << 27; x *= 4)
            shift++;
        multipliers[i] = kiln_fixed_inverse_root(x) << (shift > 0 ? shift : 0);
        shifts[i] = shift > 0 ? 0 : shift;
    }
    return 0;
}

/* == end == */
const struct routine inverse_roots_routine = {"kiln_inverse_roots", kiln_inverse_roots};
