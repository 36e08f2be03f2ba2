// Draws four strokes, and asks the compiled strokes.onnx which way each one runs.
//
//     kiln compile strokes.onnx --name strokes -o libstrokes.so
//     cc classify.c -L . -lstrokes -Wl,-rpath,'$ORIGIN' -o classify
#include "libstrokes.h"

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 16, DIRECTIONS = 4 };

// In the order of the model's outputs.
static const struct stroke {
    const char *name;
    int row, column, down, right;
} strokes[DIRECTIONS] = {
    {"horizontal", 5, 2, 0, 1},
    {"vertical", 2, 9, 1, 0},
    {"falling", 2, 3, 1, 1},
    {"rising", 13, 1, -1, 1},
};

// A run needs no other memory. Each thread that runs the model needs a workspace of its own.
static _Alignas(64) unsigned char workspace[STROKES_WORKSPACE_SIZE];

static void draw(const struct stroke *stroke, float image[SIDE * SIDE]) {
    for (int i = 0; i < 12; i++)
        image[(stroke->row + i * stroke->down) * SIDE + stroke->column + i * stroke->right] = 1;
}

static int most_likely(const float probabilities[DIRECTIONS]) {
    int best = 0;
    for (int i = 1; i < DIRECTIONS; i++)
        if (probabilities[i] > probabilities[best])
            best = i;
    return best;
}

int main(void) {
    int mistakes = 0;
    for (int drawn = 0; drawn < DIRECTIONS; drawn++) {
        float image[SIDE * SIDE] = {0}, probabilities[DIRECTIONS];
        draw(&strokes[drawn], image);
        int status = strokes_run(image, probabilities, workspace);
        if (status != KILN_RUN_OK) {
            fprintf(stderr, "strokes_run failed with status %d\n", status);
            return EXIT_FAILURE;
        }
        int seen = most_likely(probabilities);
        printf("drew %-10s  saw %-10s  %.1f%%\n", strokes[drawn].name, strokes[seen].name,
               100 * probabilities[seen]);
        mistakes += seen != drawn;
    }
    return mistakes == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
