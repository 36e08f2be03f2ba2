/* A support vector machine's contests between each pair of classes, and the probabilities that
 * follow from them. Pairs come in the order (0, 1), (0, 2), ..., (1, 2), ... */
#include "server/compiler/ir/routine.h"

#include <stdint.h>

/* == kiln_weigh_vectors == */
static double kiln_weigh_vectors(const float *kernels, const float *coefficients,
                                 const int64_t *range) {
    double sum = 0;
    for (int64_t i = range[0]; i < range[1]; i++)
        sum += (double)(kernels[i] * coefficients[i]);
    return sum;
}

/* == kiln_contest_pairs == */
/* From kernels[row, vector], coefficients[class - 1, vector], each class's first vector and
 * rho[pair] to scores[row, pair] and wins[row, class]. */
static int kiln_contest_pairs(void *const *tensors, const ptrdiff_t *sizes) {
    const float *kernels = tensors[0], *coefficients = tensors[1];
    const int64_t *starts = tensors[2];
    float *scores = tensors[4];
    int32_t *wins = tensors[5];
    const ptrdiff_t vectors = sizes[1], classes = sizes[2] + 1;
    for (ptrdiff_t row = 0; row < sizes[0]; row++, kernels += vectors, wins += classes) {
        const float *rho = tensors[3];
        for (ptrdiff_t i = 0; i < classes; i++)
            wins[i] = 0;
        for (ptrdiff_t i = 0; i < classes; i++) {
            for (ptrdiff_t j = i + 1; j < classes; j++) {
                const double score =
                    kiln_weigh_vectors(kernels, coefficients + (j - 1) * vectors, starts + i) +
                    kiln_weigh_vectors(kernels, coefficients + i * vectors, starts + j) +
                    (double)*rho++;
                *scores++ = (float)score;
                wins[score > 0 ? i : j]++;
            }
        }
    }
    return 0;
}

/* == kiln_coupling_gradient == */
/* Sets `gradient` to Q p, and returns p Q p. */
static float kiln_coupling_gradient(const float *q, const float *p, float *gradient, ptrdiff_t n) {
    float level = 0;
    for (ptrdiff_t i = 0; i < n; i++) {
        gradient[i] = 0;
        for (ptrdiff_t j = 0; j < n; j++)
            gradient[i] += q[i * n + j] * p[j];
        level += p[i] * gradient[i];
    }
    return level;
}

/* == kiln_couple_row == */
/* Minimizes p Q p over probabilities, a coordinate at a time: the second method of Wu, Lin and Weng
 * (2004). It stops where LIBSVM does, since the result shows that. */
static void kiln_couple_row(const float *q, float *p, float *gradient, ptrdiff_t n) {
    const float tolerance = 0.005F / (float)n;
    for (ptrdiff_t i = 0; i < n; i++)
        p[i] = 1 / (float)n;
    for (int sweep = 0; sweep < 100; sweep++) {
        float level = kiln_coupling_gradient(q, p, gradient, n);
        int is_settled = 1;
        for (ptrdiff_t i = 0; i < n; i++)
            is_settled &= gradient[i] - level < tolerance && level - gradient[i] < tolerance;
        if (is_settled)
            return;
        for (ptrdiff_t i = 0; i < n; i++) {
            const float *row = q + i * n, step = (level - gradient[i]) / row[i], total = 1 + step;
            level = (level + step * (step * row[i] + 2 * gradient[i])) / total / total;
            p[i] += step;
            for (ptrdiff_t j = 0; j < n; j++) {
                gradient[j] = (gradient[j] + step * row[j]) / total;
                p[j] /= total;
            }
        }
    }
}

/* == kiln_couple_pairs == */
/* From the first class's chance in each pair to each class's, with scratch[class + 1, class]. */
static int kiln_couple_pairs(void *const *tensors, const ptrdiff_t *sizes) {
    const float *chances = tensors[0];
    float *p = tensors[1], *q = tensors[2];
    const ptrdiff_t n = sizes[3];
    for (ptrdiff_t row = 0; row < sizes[0]; row++) {
        for (ptrdiff_t i = 0; i < n; i++)
            q[i * n + i] = 0;
        for (ptrdiff_t i = 0; i < n; i++) {
            for (ptrdiff_t j = i + 1; j < n; j++) {
                const float first = *chances++, second = 1 - first;
                q[i * n + i] += second * second;
                q[j * n + j] += first * first;
                q[i * n + j] = q[j * n + i] = -first * second;
            }
        }
        kiln_couple_row(q, p + row * n, q + n * n, n);
    }
    return 0;
}

/* == end == */
const struct routine contest_routine = {"kiln_contest_pairs", kiln_contest_pairs};
const struct routine coupling_routine = {"kiln_couple_pairs", kiln_couple_pairs};
