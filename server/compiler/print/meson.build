compiler_sources += files(
  'c_operation.c',
  'c_text.c',
  'embedded.h',
  'print.h',
  'print_artifact.c',
  'print_interface.c',
  'print_kernel.c',
  'print_regions.c',
  'print_steps.c',
  'print_weights.c',
)
