// What the rest of the loader knows of an open artifact, beyond its descriptor.
#ifndef KILN_CLIENT_LOADER_ARTIFACT_H
#define KILN_CLIENT_LOADER_ARTIFACT_H

#include "client/loader/kiln_loader.h"

// The path that it was opened by, made absolute.
const char *artifact_path(const kiln_artifact *artifact);

#endif
