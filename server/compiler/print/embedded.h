// What embed.py builds into the compiler from the tree.
#ifndef KILN_COMPILER_EMBEDDED_H
#define KILN_COMPILER_EMBEDDED_H

#include "proto/digest.h"

// A piece of a file in runtime/. It uses only the sections before it.
struct runtime_section {
    const char *name, *text;
};

extern const struct runtime_section runtime_sections[];
extern const size_t runtime_section_count;

extern const char artifact_abi_text[]; // proto/kiln_artifact.h
extern const char driver_abi_text[];   // proto/kiln_driver.h
extern const struct digest compiler_sources_digest;

#endif
