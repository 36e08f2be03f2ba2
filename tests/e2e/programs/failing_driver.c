// Calls an artifact with drivers that are missing, foreign or failing, and prints each result.
#include "model.h"

#include <stdio.h>

static int run_region(void *user, const struct kiln_region_call *call) {
    size_t *failing = user;
    for (size_t i = 0; i < call->inputs->shape[0]; i++)
        ((float *)call->outputs->data)[i] = -((const float *)call->inputs->data)[i];
    return call->region == *failing ? -42 : 0;
}

static void run(const char *label, const struct kiln_driver *driver) {
    static _Alignas(MODEL_WORKSPACE_ALIGNMENT) char workspace[MODEL_WORKSPACE_SIZE];
    const float x[2] = {1, -2};
    float y[2];
    int status =
        driver ? model_run_with_driver(x, y, workspace, driver) : model_run(x, y, workspace);
    printf("%s: %s", label,
           status == KILN_RUN_NO_DRIVER       ? "no driver"
           : status == KILN_RUN_DRIVER_FAILED ? "failed"
                                              : "");
    if (status == KILN_RUN_OK)
        printf("%g %g", y[0], y[1]);
    printf("\n");
}

int main(void) {
    size_t failing = 0;
    struct kiln_driver driver = {
        KILN_DRIVER_ABI, sizeof driver, "test", &failing, run_region, 0, 0};
    run("none", NULL);
    for (; failing <= model_kiln_descriptor.region_count; failing++)
        run("own", &driver);
    driver.abi++;
    run("newer", &driver);
    driver.abi--;
    driver.backend = "other";
    run("foreign", &driver);
    return 0;
}
