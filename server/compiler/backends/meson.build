compiler_sources += files(
  'backend.h',
  'builtin.c',
  'match.c',
  'merge.c',
  'offload.c',
  'partition.c',
  'partition.h',
)
