// The descriptors of the daemon's .proto files, which protoc encoded at build time.
#ifndef KILN_RPC_DESCRIPTORS_H
#define KILN_RPC_DESCRIPTORS_H

#include "proto/wire.h"

// Each returns an encoded FileDescriptorProto, or no data. None of the files imports another.
struct wire_bytes descriptor_by_file_name(struct wire_bytes name);
struct wire_bytes descriptor_by_symbol(struct wire_bytes full_name);

#endif
