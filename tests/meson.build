# Meson builds the unit tests and the fuzzers. The end-to-end tests are for pytest: see docs/testing.md.
check_dep = dependency('check', required: get_option('unit_tests'))
if check_dep.found()
  subdir('unit')
  subdir('fuzz/parsers')
endif
