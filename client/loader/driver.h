// Checks a driver against an artifact, and loads one from a shared object.
#ifndef KILN_CLIENT_LOADER_DRIVER_H
#define KILN_CLIENT_LOADER_DRIVER_H

#include "client/loader/kiln_loader.h"

// Start it zeroed.
struct attached_driver {
    const struct kiln_driver *driver;
    void *library; // that it came from, if the loader opened it
};

// After a failure these two leave `attached` as it was.
bool driver_attach(struct attached_driver *attached, const kiln_artifact *artifact,
                   const struct kiln_driver *driver, struct kiln_error *error);
bool driver_load(struct attached_driver *attached, const kiln_artifact *artifact, const char *path,
                 struct kiln_error *error);
void driver_release(struct attached_driver *attached);

// For a run that returned KILN_RUN_NO_DRIVER or KILN_RUN_DRIVER_FAILED. Returns false.
bool driver_explain(const struct attached_driver *attached,
                    const struct kiln_descriptor *descriptor, struct kiln_error *error);

#endif
