/* The fast Fourier transform, for any length: Stockham's, with a stage for each prime factor. */
#include "server/compiler/ir/routine.h"

/* == kiln_fourier_stage == */
/* Joins transforms of `done` points, `radix` at a time. `from` is [done, radix, rest] and `to` is
 * [done * radix, rest], in complex numbers. */
static void kiln_fourier_stage(double *to, const double *from, const double *roots, ptrdiff_t done,
                               ptrdiff_t radix, ptrdiff_t rest) {
    const ptrdiff_t length = done * radix * rest;
    for (ptrdiff_t bin = 0; bin < done * radix; bin++) {
        const double *parts = from + 2 * (bin % done) * radix * rest;
        for (ptrdiff_t k = 0; k < rest; k++) {
            double real = parts[2 * k], imaginary = parts[2 * k + 1];
            for (ptrdiff_t part = 1, turn = 0; part < radix; part++) {
                const double *x = parts + 2 * (part * rest + k);
                turn += bin * rest;
                turn -= turn < length ? 0 : length;
                real += x[0] * roots[2 * turn] - x[1] * roots[2 * turn + 1];
                imaginary += x[0] * roots[2 * turn + 1] + x[1] * roots[2 * turn];
            }
            *to++ = real;
            *to++ = imaginary;
        }
    }
}

/* == kiln_fourier == */
/* Takes signals[row, point, 2] and roots[point, 2], the powers of a root of unity. Gives the
 * spectra, and needs scratch[2, point, 2]. All are doubles. */
static int kiln_fourier(void *const *tensors, const ptrdiff_t *sizes) {
    const ptrdiff_t rows = sizes[0], length = sizes[1];
    double *spectra = tensors[2], *scratch = tensors[3];
    for (ptrdiff_t row = 0; row < rows; row++) {
        const double *from = (const double *)tensors[0] + 2 * row * length;
        for (ptrdiff_t done = 1, radix = 2; done < length; done *= radix) {
            double *to = from == scratch ? scratch + 2 * length : scratch;
            while (length / done % radix != 0)
                radix++;
            kiln_fourier_stage(to, from, tensors[1], done, radix, length / done / radix);
            from = to;
        }
        for (ptrdiff_t i = 0; i < 2 * length; i++)
            spectra[2 * row * length + i] = from[i];
    }
    return 0;
}

/* == end == */
const struct routine fourier_routine = {"kiln_fourier", kiln_fourier};
