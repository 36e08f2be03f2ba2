nghttp2_dep = dependency('libnghttp2')
dl_dep = dependency('dl')

# The public headers name each other as they do once installed.
public_include = include_directories('lib', 'loader', '../proto')

client_base_lib = static_library(
  'kiln-client-base',
  'base/contents.c',
  'base/error.c',
  'base/host_cpu.c',
  'base/json.c',
  'base/path.c',
  'base/staged_file.c',
  'base/terminal_text.c',
  dependencies: common_dep,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)

libkiln_code = static_library(
  'kiln-code',
  'lib/cache.c',
  'lib/client.c',
  'lib/compile.c',
  'lib/connection.c',
  'lib/credentials.c',
  'lib/daemon.c',
  'lib/dial.c',
  'lib/document.c',
  'lib/download.c',
  'lib/exchange.c',
  'lib/external_data.c',
  'lib/list.c',
  'lib/query.c',
  'lib/report.c',
  'lib/request.c',
  'lib/retry.c',
  'lib/source.c',
  'lib/stream.c',
  'lib/waiter.c',
  link_with: client_base_lib,
  dependencies: [proto_dep, nghttp2_dep],
  pic: true,
)

loader_code = static_library(
  'kiln-loader-code',
  'loader/array.c',
  'loader/artifact.c',
  'loader/driver.c',
  'loader/element_type.c',
  'loader/elf_scan.c',
  'loader/pool.c',
  'loader/session.c',
  'loader/signature.c',
  'loader/tensor_file.c',
  'loader/tensor_proto.c',
  include_directories: public_include,
  link_with: client_base_lib,
  dependencies: [common_dep, dl_dep, threads_dep],
  pic: true,
)

subdir('report')

# The libraries with their internals, for `kiln` and the unit tests.
client_dep = declare_dependency(
  include_directories: public_include,
  link_with: [report_code, libkiln_code, loader_code, client_base_lib],
  dependencies: [math_dep, proto_dep, nghttp2_dep, dl_dep, threads_dep],
)

libraries = {
  'kiln': {
    'code': libkiln_code,
    'header': 'lib/kiln.h',
    'exports': 'lib/exports.map',
    'description': 'Compiles ML models through a kiln daemon',
    'dependencies': [proto_dep, nghttp2_dep],
    'sealed_in': [client_base_lib, proto_lib, common_lib, '-lprotobuf-nanopb'],
    'requires': ['libnghttp2', 'libssl', 'libcrypto'],
  },
  'kiln-loader': {
    'code': loader_code,
    'header': 'loader/kiln_loader.h',
    'exports': 'loader/exports.map',
    'description': 'Opens and runs models that kiln compiled',
    'dependencies': [dl_dep, threads_dep],
    'sealed_in': [client_base_lib, common_lib],
    'requires': [],
  },
  'kiln-report': {
    'code': report_code,
    'header': 'report/kiln_report.h',
    'exports': 'report/exports.map',
    'description': 'Profiles, compares and formats the reports of kiln',
    'dependencies': [math_dep],
    'sealed_in': [client_base_lib],
    'requires': [],
    'uses': ['kiln', 'kiln-loader'],
  },
}

shared_libraries = {}
foreach name, library : libraries
  used = []
  foreach other : library.get('uses', [])
    used += shared_libraries[other]
  endforeach
  install_headers(library['header'])
  shared = shared_library(
    name,
    link_with: used,
    install_rpath: used.length() > 0 ? '$ORIGIN' : '',
    link_whole: library['code'],
    dependencies: library['dependencies'],
    link_args: '-Wl,--version-script=' + meson.current_source_dir() / library['exports'],
    link_depends: library['exports'],
    version: meson.project_version(),
    soversion: 0, # whatever the project's version, since no release breaks a program
    # clang leaves a sanitizer's runtime to the program.
    override_options: 'b_lundef=@0@'.format(get_option('b_sanitize') == 'none'),
    install: true,
  )
  shared_libraries += {name: shared}
  custom_target(
    name + '-archive',
    output: 'lib@0@.a'.format(name),
    command: [
      find_program('seal-archive.sh'),
      '@OUTPUT@',
      find_program('objcopy'),
      find_program('ar'),
      library['code'],
      ' '.join(cc.cmd_array()),
      library['sealed_in'],
    ],
    install: true,
    install_dir: get_option('libdir'),
  )
  import('pkgconfig').generate(
    name: name,
    description: library['description'],
    libraries: ['-L${libdir}', '-l' + name],
    libraries_private: used.length() > 0 ? ['-lm'] : [],
    requires: library.get('uses', []),
    requires_private: library['requires'],
  )
endforeach

kiln = executable(
  'kiln',
  'cli/analyze_command.c',
  'cli/bench_command.c',
  'cli/cache_command.c',
  'cli/call.c',
  'cli/check_command.c',
  'cli/command.c',
  'cli/compile_command.c',
  'cli/console.c',
  'cli/daemon.c',
  'cli/daemon_commands.c',
  'cli/depfile.c',
  'cli/diff_command.c',
  'cli/dump.c',
  'cli/hash_command.c',
  'cli/journal.c',
  'cli/launch.c',
  'cli/library_commands.c',
  'cli/lists.c',
  'cli/main.c',
  'cli/model_options.c',
  'cli/private_daemon.c',
  'cli/profile_command.c',
  'cli/reporting.c',
  'cli/run_command.c',
  'cli/runner.c',
  'cli/seeded_inputs.c',
  'cli/timing.c',
  dependencies: client_dep,
  install: true,
)

# kiln starts the kilnd that is beside it, as it is once installed.
custom_target(
  'kilnd-link',
  input: kilnd,
  output: 'kilnd',
  command: ['ln', '-sfr', '@INPUT@', '@OUTPUT@'],
  build_by_default: true,
)
