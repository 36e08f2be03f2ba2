// The words for the cache's answers, as clients print them and the daemon logs them.
#ifndef KILN_PROTO_CACHE_ANSWER_H
#define KILN_PROTO_CACHE_ANSWER_H

#include "proto/kiln.pb.h"

static inline const char *cache_answer_name(kiln_v1_CompileResponse_Artifact_Cache answer) {
    switch (answer) {
    case kiln_v1_CompileResponse_Artifact_Cache_HIT: return "hit";
    case kiln_v1_CompileResponse_Artifact_Cache_MISS: return "miss";
    case kiln_v1_CompileResponse_Artifact_Cache_JOINED: return "joined";
    case kiln_v1_CompileResponse_Artifact_Cache_SHARED: return "shared";
    default: return "unknown";
    }
}

#endif
