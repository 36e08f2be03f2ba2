// Runs two models in a row, and prints the scores.
#include "encoder.h"
#include "head.h"

#include <stdio.h>

static _Alignas(64) char workspace[ENCODER_WORKSPACE_SIZE + HEAD_WORKSPACE_SIZE + 1];

int main(void) {
    float input[4] = {1, 2, 3, 4}, features[8], scores[2];
    if (encoder_run(input, features, workspace) != 0 || head_run(features, scores, workspace) != 0)
        return 1;
    printf("%g %g\n", scores[0], scores[1]);
    return 0;
}
