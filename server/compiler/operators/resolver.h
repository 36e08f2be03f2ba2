// What the resolver knows beyond the definitions themselves. Any thread may call.
#ifndef KILN_COMPILER_RESOLVER_H
#define KILN_COMPILER_RESOLVER_H

#include <stddef.h>
#include <stdint.h>

struct domain {
    const char *name;
    int64_t newest_opset;
};

// Null past the last.
const struct domain *domain_at(size_t index);

#endif
