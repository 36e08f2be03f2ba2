# Meson builds the unit tests only. The end-to-end tests run under pytest: see docs/testing.md.
check_dep = dependency('check', required: get_option('unit_tests'))
if check_dep.found()
  subdir('unit')
endif
