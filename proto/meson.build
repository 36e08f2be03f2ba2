# Digests and CPU features, which the compiler needs without the RPC.
common_lib = static_library(
  'kiln-common',
  'cpu_features.c',
  'digest.c',
  include_directories: root_include,
  dependencies: crypto_dep,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
common_dep = declare_dependency(
  link_with: common_lib,
  include_directories: root_include,
  dependencies: crypto_dep,
)

artifact_header = files('kiln_artifact.h')
install_headers(artifact_header)
