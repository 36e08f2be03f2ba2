compiler_sources += files(
  'context.c',
  'context.h',
  'list.h',
  'table.c',
  'table.h',
  'text.c',
  'text.h',
)
