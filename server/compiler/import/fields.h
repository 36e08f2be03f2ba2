// The numbers of the fields in onnx.proto that kiln reads or writes.
#ifndef KILN_COMPILER_FIELDS_H
#define KILN_COMPILER_FIELDS_H

enum {
    MODEL_IR_VERSION = 1,
    MODEL_PRODUCER = 2,
    MODEL_PRODUCER_VERSION = 3,
    MODEL_DOMAIN = 4,
    MODEL_VERSION = 5,
    MODEL_DOC = 6,
    MODEL_GRAPH = 7,
    MODEL_OPSET = 8,
    MODEL_METADATA = 14,
    MODEL_FUNCTION = 25,
};
enum { OPSET_DOMAIN = 1, OPSET_VERSION = 2 };
enum {
    GRAPH_NODE = 1,
    GRAPH_NAME = 2,
    GRAPH_INITIALIZER = 5,
    GRAPH_DOC = 10,
    GRAPH_INPUT = 11,
    GRAPH_OUTPUT = 12,
    GRAPH_VALUE_INFO = 13,
    GRAPH_SPARSE = 15,
    GRAPH_METADATA = 16,
};
enum {
    NODE_INPUT = 1,
    NODE_OUTPUT = 2,
    NODE_NAME = 3,
    NODE_TYPE = 4,
    NODE_ATTRIBUTE = 5,
    NODE_DOC = 6,
    NODE_DOMAIN = 7,
    NODE_OVERLOAD = 8,
    NODE_METADATA = 9,
};
enum { VALUE_NAME = 1, VALUE_TYPE = 2, VALUE_DOC = 3, VALUE_METADATA = 4 };
enum { TYPE_TENSOR = 1, TYPE_SEQUENCE = 4, TYPE_MAP = 5, TYPE_SPARSE = 8, TYPE_OPTIONAL = 9 };
enum { TENSOR_TYPE_ELEMENT = 1, TENSOR_TYPE_SHAPE = 2 };
enum { CONTAINER_ELEMENT = 1, MAP_KEY = 1, MAP_VALUE = 2 };
enum { SHAPE_DIM = 1, DIM_VALUE = 1, DIM_PARAM = 2 };
enum {
    FUNCTION_NAME = 1,
    FUNCTION_INPUT = 4,
    FUNCTION_OUTPUT = 5,
    FUNCTION_ATTRIBUTE = 6,
    FUNCTION_NODE = 7,
    FUNCTION_DOC = 8,
    FUNCTION_OPSET = 9,
    FUNCTION_DOMAIN = 10,
    FUNCTION_DEFAULT = 11,
    FUNCTION_VALUE_INFO = 12,
    FUNCTION_OVERLOAD = 13,
    FUNCTION_METADATA = 14,
};
enum {
    FIELD_NAME = 1,
    FIELD_FLOAT = 2,
    FIELD_INT = 3,
    FIELD_STRING = 4,
    FIELD_TENSOR = 5,
    FIELD_GRAPH = 6,
    FIELD_FLOATS = 7,
    FIELD_INTS = 8,
    FIELD_STRINGS = 9,
    FIELD_TENSORS = 10,
    FIELD_GRAPHS = 11,
    FIELD_DOC = 13,
    FIELD_TYPE = 14,
    FIELD_TYPES = 15,
    FIELD_KIND = 20,
    FIELD_REFERENCE = 21,
    FIELD_SPARSE_TENSOR = 22,
    FIELD_SPARSE_TENSORS = 23,
};
enum {
    TENSOR_DIMS = 1,
    TENSOR_DATA_TYPE = 2,
    TENSOR_FLOAT_DATA = 4,
    TENSOR_INT32_DATA = 5,
    TENSOR_STRING_DATA = 6,
    TENSOR_INT64_DATA = 7,
    TENSOR_NAME = 8,
    TENSOR_RAW_DATA = 9,
    TENSOR_DOUBLE_DATA = 10,
    TENSOR_UINT64_DATA = 11,
    TENSOR_EXTERNAL_DATA = 13,
    TENSOR_DATA_LOCATION = 14,
};
enum { ENTRY_KEY = 1, ENTRY_VALUE = 2 };
enum { SPARSE_VALUES = 1, SPARSE_INDICES = 2, SPARSE_DIMS = 3 };

// These aren't ONNX's, and no file has them. The text parser writes them, for where a node or a
// function stands in the text, and for the line and the column at which a piece of it starts.
enum { FIELD_PLACE = 50001, FUNCTION_RELATION_START, FUNCTION_EXPRESSION_START };

// The keys of the metadata in which a function keeps what ONNX has no field for.
#define KEY_PREFIX "kiln."
#define KEY_VERSION "kiln.version"
#define KEY_FUSED "kiln.fused"
#define KEY_ATTRIBUTE "kiln.attribute." // and its name: the kind of one without a default
#define KEY_RELATION "kiln.relation"
#define KEY_EXPRESSION "kiln.expression"
#define KEY_SOURCE "kiln.source" // FILE:LINE; a node may have it too

#endif
