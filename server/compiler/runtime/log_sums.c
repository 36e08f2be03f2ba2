/* Running sums of numbers that are given, and wanted, as their logarithms. */
#include "server/compiler/ir/routine.h"

#include <math.h>

/* == kiln_add_logarithms == */
static double kiln_add_logarithms(double a, double b) {
    /* Equal infinities have no difference. */
    if (a == b)
        return a + 0.69314718055994531;
    return a > b ? a + log1p(exp(b - a)) : b + log1p(exp(a - b));
}

/* == kiln_log_sums == */
/* terms[rows, length] -> sums[rows, length]; both double. */
static int kiln_log_sums(void *const *tensors, const ptrdiff_t *sizes) {
    const double *const terms = (const double *)tensors[0];
    double *const sums = (double *)tensors[1];
    for (ptrdiff_t row = 0; row < sizes[0]; row++) {
        const ptrdiff_t start = row * sizes[1];
        for (ptrdiff_t at = start; at < start + sizes[1]; at++)
            sums[at] = at == start ? terms[at] : kiln_add_logarithms(sums[at - 1], terms[at]);
    }
    return 0;
}

/* == end == */
const struct routine log_sums_routine = {"kiln_log_sums", kiln_log_sums};
