# The compiler's identity is a digest of these files, so no header may be left out.
compiler_sources = files('compiler.c', 'compiler.h', 'options.c', 'pipeline.c', 'pipeline.h')
subdir('base')
subdir('ir')
subdir('import')
subdir('operators')
subdir('library')
subdir('linker')
subdir('primitives')
subdir('analyses')
subdir('passes')
subdir('backends')
subdir('loops')
subdir('print')

# Copied into artifacts, in this order. Routines are also linked in, for the evaluator.
runtime_headers = files(
  'runtime/scalar.h',
  'runtime/vector.h',
  'runtime/integers.h',
  'runtime/dots.h',
  'runtime/fixed_point.h',
  'runtime/compact_convolution.h',
  'runtime/cpu.h',
  'runtime/threads.h',
)
runtime_routines = files(
  'runtime/class_pairs.c',
  'runtime/compact_convolution.c',
  'runtime/fixed_softmax.c',
  'runtime/forest.c',
  'runtime/inverse_roots.c',
  'runtime/log_sums.c',
  'runtime/ngrams.c',
  'runtime/fourier.c',
  'runtime/roi_pooling.c',
  'runtime/argsort.c',
  'runtime/determinant.c',
  'runtime/suppress_boxes.c',
)

embedded = custom_target(
  'compiler-embedded',
  output: 'embedded.c',
  command: [
    find_program('embed.py'),
    '@OUTPUT@',
    artifact_header,
    driver_header,
    runtime_headers,
    runtime_routines,
    '--',
    compiler_sources,
    common_sources,
  ],
)

compiler_lib = static_library(
  'kiln-compiler',
  compiler_sources,
  runtime_routines,
  embedded,
  c_args: [
    '-DKILN_BUILT_BY="@0@ @1@"'.format(cc.get_id(), host_machine.cpu_family()),
    # Rows of tables leave out the fields at their ends that are zero.
    '-Wno-missing-field-initializers',
  ],
  dependencies: [common_dep, math_dep],
)
compiler_dep = declare_dependency(link_with: compiler_lib, dependencies: [common_dep, math_dep])

list_operators = executable('list-operators', 'list_operators.c', dependencies: compiler_dep)
run_target(
  'operators-doc',
  command: ['sh', '-c', '"$0" >"$1"', list_operators, meson.project_source_root() / 'docs/operators.md'],
)
