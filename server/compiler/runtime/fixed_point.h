/* Multiplication of an int32 by multiplier * 2^(shift - 31), for a shift from -31 to 30. */
#include <stdint.h>

/* == kiln_rescale_twice_signed == */
/* As TFLite and CMSIS-NN: the product's high half is rounded up, and then shifted with halves
 * rounded away from zero. */
static inline int32_t kiln_rescale_twice_signed(int32_t a, int32_t multiplier, int32_t shift) {
    const int32_t left = shift > 0 ? shift : 0, right = left - shift;
    const int64_t product = (int64_t)(int32_t)((uint32_t)a << left) * multiplier;
    const int32_t high = (int32_t)((product + (1 << 30)) >> 31);
    const int32_t mask = (int32_t)((1U << right) - 1);
    return (high >> right) + ((high & mask) > (mask >> 1) + (high < 0));
}

/* == kiln_rescale_once_signed == */
/* As ONNX: halves go to even. It saturates early enough to leave room for a zero point. */
static inline int32_t kiln_rescale_once_signed(int32_t a, int32_t multiplier, int32_t shift) {
    const int32_t right = 31 - shift, limit = 1 << 30;
    const int64_t product = (int64_t)a * multiplier;
    const int64_t rounded =
        (product + (((int64_t)1 << (right - 1)) - 1) + (product >> right & 1)) >> right;
    return rounded < -limit ? -limit : rounded > limit ? limit : (int32_t)rounded;
}

/* == end == */
