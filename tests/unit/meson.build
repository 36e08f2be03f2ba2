# One executable for each area. Its sources define unit_suite(), which unit.h declares.
unit_areas = {}
unit_areas += {'proto': {'sources': files('digest_test.c'), 'dependencies': [common_dep]}}
unit_areas += {
  'client': {
    'sources': files(
      'client_suites.c',
      'connection_test.c',
      'elf_scan_test.c',
      'external_data_test.c',
      'host_cpu_test.c',
      'npy_test.c',
      'onnx_wire_test.c',
      'pool_test.c',
      'tensor_proto_test.c',
    ),
    'dependencies': [client_dep],
  },
}
unit_areas += {'grpc': {'sources': files('grpc_test.c'), 'dependencies': [proto_dep]}}
unit_areas += {'storage': {'sources': files('storage_test.c'), 'dependencies': [storage_dep]}}
unit_areas += {'jobs': {'sources': files('jobs_test.c'), 'dependencies': [jobs_dep]}}
unit_areas += {'expr': {'sources': files('expr_test.c'), 'dependencies': [compiler_dep]}}
unit_areas += {'analysis': {'sources': files('analysis_test.c'), 'dependencies': [compiler_dep]}}
example_model = declare_dependency(
  compile_args: '-DEXAMPLE_MODEL="@0@/deploy/examples/strokes.onnx"'.format(meson.project_source_root()),
)
unit_areas += {
  'compiler': {
    'sources': files('compiler_test.c'),
    'dependencies': [compiler_dep, example_model, declare_dependency(link_args: '-Wl,--wrap=calloc')],
  },
}
unit_areas += {'runtime': {'sources': files('vector_test.c'), 'dependencies': [math_dep]}}

unit_main = static_library(
  'unit-main',
  'main.c',
  include_directories: root_include,
  dependencies: check_dep,
  build_by_default: false,
)

foreach name, area : unit_areas
  program = executable(
    name + '-test',
    area['sources'],
    include_directories: root_include,
    link_with: unit_main,
    dependencies: [check_dep, area['dependencies']],
    build_by_default: false,
  )
  test(name, program, timeout: 600)
endforeach
