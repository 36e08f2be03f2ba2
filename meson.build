project(
  'kiln',
  'c',
  version: '0.1.0',
  meson_version: '>=1.0.0',
  default_options: ['c_std=c11', 'buildtype=release', 'optimization=2', 'warning_level=2'],
)

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_GNU_SOURCE',
  '-DKILN_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla'),
  language: 'c',
)

# Every include is written from the top of the tree, as in "proto/digest.h".
root_include = include_directories('.')
crypto_dep = dependency('libcrypto')
math_dep = cc.find_library('m')
threads_dep = dependency('threads')

subdir('proto')
subdir('storage')
subdir('server')
subdir('client')
subdir('deploy')
subdir('tests')
