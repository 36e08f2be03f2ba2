/* What kiln_compact_convolution is told about a layer, beyond the sizes of its tensors. */
#ifndef KILN_RUNTIME_COMPACT_CONVOLUTION_H
#define KILN_RUNTIME_COMPACT_CONVOLUTION_H

#include <stdint.h>

/* == kiln_compact_layer == */
enum { KILN_FILTER_BLOCK = 4 };

/* Each pair is for the height and the width. */
struct kiln_compact_layer {
    int32_t stride[2], dilation[2], before[2];
    int32_t input_offset, output_offset, least, most;
    int32_t rounds_twice;
};

/* == end == */
#endif
