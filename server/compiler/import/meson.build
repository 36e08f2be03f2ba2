compiler_sources += files(
  'fields.h',
  'import.h',
  'message.c',
  'message.h',
  'model.c',
  'other_formats.c',
  'parse_model.c',
  'parse_values.c',
  'parser.c',
  'parser.h',
  'tensor.c',
)
