/* Determinants, by Gaussian elimination with partial pivoting. */
#include "server/compiler/ir/routine.h"

#include <math.h>

/* == kiln_raise_pivot == */
/* Swaps the row that is largest in column `at` into row `at`, and returns the swap's sign. */
static double kiln_raise_pivot(double *matrix, ptrdiff_t size, ptrdiff_t at) {
    ptrdiff_t best = at;
    for (ptrdiff_t row = at + 1; row < size; row++) {
        const double entry = matrix[row * size + at], pivot = matrix[best * size + at];
        if (isnan(entry) || (entry < 0 ? -entry : entry) > (pivot < 0 ? -pivot : pivot))
            best = row;
    }
    for (ptrdiff_t column = at; column < size; column++) {
        const double held = matrix[at * size + column];
        matrix[at * size + column] = matrix[best * size + column];
        matrix[best * size + column] = held;
    }
    return best == at ? 1 : -1;
}

/* == kiln_eliminate == */
/* Destroys the matrix, and returns its determinant. */
static double kiln_eliminate(double *matrix, ptrdiff_t size) {
    double determinant = 1;
    for (ptrdiff_t at = 0; at < size; at++) {
        determinant *= kiln_raise_pivot(matrix, size, at);
        const double pivot = matrix[at * size + at];
        determinant *= pivot;
        for (ptrdiff_t row = at + 1; pivot != 0 && row < size; row++) {
            const double factor = matrix[row * size + at] / pivot;
            for (ptrdiff_t column = at + 1; column < size; column++)
                matrix[row * size + column] -= factor * matrix[at * size + column];
        }
    }
    return determinant;
}

/* == kiln_determinants == */
/* matrices[count, size, size] -> determinants[count], scratch[size, size]; all double. */
static int kiln_determinants(void *const *tensors, const ptrdiff_t *sizes) {
    const ptrdiff_t area = sizes[1] * sizes[1];
    double *const scratch = (double *)tensors[2];
    for (ptrdiff_t i = 0; i < sizes[0]; i++) {
        for (ptrdiff_t at = 0; at < area; at++)
            scratch[at] = ((const double *)tensors[0])[i * area + at];
        ((double *)tensors[1])[i] = kiln_eliminate(scratch, sizes[1]);
    }
    return 0;
}

/* == end == */
const struct routine determinants_routine = {"kiln_determinants", kiln_determinants};
