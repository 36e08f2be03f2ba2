// Gives a session the driver of its artifact's regions.
#include "client/loader/driver.h"

#include "client/base/error.h"
#include "client/base/path.h"
#include "client/loader/artifact.h"

#include <dlfcn.h>
#include <string.h>

static const char *backend_of(const struct kiln_descriptor *descriptor) {
    return KILN_HAS_FIELD(struct kiln_descriptor, descriptor, backend) ? descriptor->backend : NULL;
}

static bool check_driver(const kiln_artifact *artifact, const struct kiln_driver *driver,
                         struct kiln_error *error) {
    const char *backend = backend_of(kiln_artifact_descriptor(artifact));
    if (driver->abi != KILN_DRIVER_ABI || !KILN_HAS_FIELD(struct kiln_driver, driver, close))
        return fail(error, KILN_REFUSED,
                    "the driver has ABI %u and a size of %u, and this loader runs ABI %d\n"
                    "  build it with this version's kiln_driver.h",
                    driver->abi, driver->size, KILN_DRIVER_ABI);
    if (!driver->backend || !driver->run)
        return fail(error, KILN_MISUSED, "the driver's `backend` or `run` is null");
    return !backend || strcmp(backend, driver->backend) == 0 ||
           fail(error, KILN_REFUSED,
                "the driver is for the back end '%s', but the model was compiled for '%s'",
                driver->backend, backend);
}

bool driver_attach(struct attached_driver *attached, const kiln_artifact *artifact,
                   const struct kiln_driver *driver, struct kiln_error *error) {
    if (driver && !check_driver(artifact, driver, error))
        return false;
    driver_release(attached);
    attached->driver = driver;
    return true;
}

static bool open_driver(struct attached_driver *opened, const kiln_artifact *artifact,
                        const char *path, struct kiln_error *error) {
    char name[PATH_MAX], regions[PATH_MAX];
    if (!path_format(name, error, "%s%s", strchr(path, '/') ? "" : "./", path) ||
        !path_of_regions(regions, artifact_path(artifact), error))
        return false;
    opened->library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!opened->library)
        return fail(error, KILN_REFUSED, "cannot load the driver '%s': %s", path, dlerror());
    void *symbol = dlsym(opened->library, "kiln_driver_open");
    if (!symbol)
        return fail(error, KILN_REFUSED, "'%s' is not a driver: it has no kiln_driver_open", path);
    const struct kiln_driver *(*open)(const char *);
    memcpy((void *)&open, (const void *)&symbol, sizeof open);
    opened->driver = open(regions);
    return opened->driver ||
           fail(error, KILN_FAILED, "the driver '%s' could not start on '%s'", path, regions);
}

bool driver_load(struct attached_driver *attached, const kiln_artifact *artifact, const char *path,
                 struct kiln_error *error) {
    if (!path)
        return fail(error, KILN_MISUSED, "the driver's path is null");
    struct attached_driver opened = {0};
    if (!open_driver(&opened, artifact, path, error) ||
        !driver_attach(attached, artifact, opened.driver, error)) {
        driver_release(&opened);
        return false;
    }
    *attached = opened;
    return true;
}

void driver_release(struct attached_driver *attached) {
    const struct kiln_driver *driver = attached->driver;
    if (attached->library && driver && driver->abi == KILN_DRIVER_ABI &&
        KILN_HAS_FIELD(struct kiln_driver, driver, close) && driver->close)
        driver->close(driver->user);
    if (attached->library)
        dlclose(attached->library);
    *attached = (struct attached_driver){0};
}

bool driver_explain(const struct attached_driver *attached,
                    const struct kiln_descriptor *descriptor, struct kiln_error *error) {
    const struct kiln_driver *driver = attached->driver;
    const char *backend = backend_of(descriptor);
    if (!driver)
        return fail(error, KILN_MISUSED,
                    "the model has regions for the back end '%s', and no driver\n"
                    "  give it one, with --driver LIBRARY or Python's driver=",
                    backend ? backend : "");
    const char *reason = driver->explain ? driver->explain(driver->user) : NULL;
    return fail(error, KILN_FAILED, "the run failed in the driver of '%s'%s%s", driver->backend,
                reason ? ": " : "", reason ? reason : "");
}
