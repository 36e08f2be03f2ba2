# What the compiler and the loader need, which is none of the RPC.
common_sources = files('cpu_features.c', 'digest.c', 'npy.c', 'onnx_lexer.c', 'onnx_wire.c')
common_lib = static_library(
  'kiln-common',
  common_sources,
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
driver_header = files('kiln_driver.h')
install_headers(artifact_header, driver_header)

protoc = find_program('protoc')
nanopb_plugin = find_program('protoc-gen-nanopb')
ssl_dep = dependency('libssl', version: '>=3.0')
nanopb_dep = cc.find_library('protobuf-nanopb')

proto_root = meson.current_source_dir()
proto_paths = [
  'kiln/v1/kiln.proto',
  'kiln/v1/cache.proto',
  'grpc/health/v1/health.proto',
  'grpc/reflection/v1/reflection.proto',
  'grpc/reflection/v1alpha/reflection.proto',
]
proto_files = files(proto_paths)
foreach path : proto_paths
  install_data(path, install_dir: get_option('datadir') / 'kiln/proto' / import('fs').parent(path))
endforeach

# Each becomes "proto/NAME.pb.h". Reflection's two versions have the same messages, so one serves.
message_sources = []
message_headers = []
foreach name, folder : {
  'kiln': 'kiln/v1',
  'cache': 'kiln/v1',
  'health': 'grpc/health/v1',
  'reflection': 'grpc/reflection/v1',
}
  generated = custom_target(
    name + '-messages',
    input: [folder / name + '.proto', 'nanopb.options'],
    output: [name + '.pb.c', name + '.pb.h'],
    command: [
      protoc,
      '--plugin=' + nanopb_plugin.full_path(),
      '--proto_path=' + proto_root / folder,
      '--nanopb_opt=--options-file=@INPUT1@',
      '--nanopb_opt=--quiet',
      '--nanopb_out=@OUTDIR@',
      name + '.proto',
    ],
  )
  message_sources += generated[0]
  message_headers += generated[1]
endforeach

proto_lib = static_library(
  'kiln-proto',
  'address.c',
  'grpc.c',
  'quantity.c',
  'tls.c',
  'wire.c',
  message_sources,
  message_headers,
  dependencies: [common_dep, nanopb_dep, ssl_dep],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
proto_dep = declare_dependency(
  sources: message_headers,
  link_with: proto_lib,
  link_args: '-Wl,--exclude-libs,libprotobuf-nanopb.a',
  dependencies: [common_dep, nanopb_dep, ssl_dep],
)
