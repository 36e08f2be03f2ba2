compiler_sources += files(
  'arguments.c',
  'linker.h',
  'needs.c',
  'opsets.c',
  'print_library.c',
  'print_resolution.c',
  'print_values.c',
  'standard.c',
  'upgrade.c',
  'write_document.c',
  'write_model.c',
)
