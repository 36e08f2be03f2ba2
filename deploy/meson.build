# Installs the recipes for build systems, the manual pages and the shell completion.
cmake_folder = get_option('datadir') / 'cmake/Kiln'
install_data('cmake/KilnConfig.cmake', install_dir: cmake_folder)
configure_file(
  input: 'cmake/KilnConfigVersion.cmake.in',
  output: 'KilnConfigVersion.cmake',
  configuration: {'VERSION': meson.project_version()},
  install_dir: cmake_folder,
)
install_headers('make/kiln.mk') # where Make looks for an include

if not meson.is_cross_build()
  manual_folder = get_option('mandir') / 'man1'
  completion_folder = get_option('datadir') / 'bash-completion/completions'
  custom_target(
    'manual',
    input: 'manual/generate.py',
    output: ['kiln.1', 'kilnd.1', 'kiln', 'kilnd'],
    command: [find_program('python3'), '@INPUT@', kiln, kilnd, '@OUTDIR@'],
    install: true,
    install_dir: [manual_folder, manual_folder, completion_folder, completion_folder],
  )
endif
