uv_dep = dependency('libuv', version: '>=1.44')

jobs_lib = static_library(
  'kiln-jobs',
  'base/failure.c',
  'base/lanes.c',
  'base/log.c',
  'base/pool.c',
  'base/scratch.c',
  'jobs/artifact.c',
  'jobs/budget.c',
  'jobs/build.c',
  'jobs/delivery.c',
  'jobs/fetch.c',
  'jobs/inputs.c',
  'jobs/job.c',
  'jobs/kernels.c',
  'jobs/link.c',
  'jobs/objects.c',
  'jobs/order.c',
  'jobs/reply.c',
  'jobs/report.c',
  'jobs/reporter.c',
  'jobs/request.c',
  'jobs/service.c',
  'jobs/tools.c',
  'toolchain/lookout.c',
  'toolchain/process.c',
  'toolchain/sandbox.c',
  'toolchain/toolchain.c',
  'toolchain/toolchains.c',
  dependencies: [proto_dep, storage_dep, uv_dep],
)
jobs_dep = declare_dependency(link_with: jobs_lib, dependencies: [proto_dep, storage_dep, uv_dep])

# Reflection serves the .proto files as protoc compiles them, from an array's initializer.
descriptor_set = custom_target(
  'descriptor-set',
  input: proto_files,
  output: 'descriptor_set.pb',
  command: [protoc, '--proto_path=' + proto_root, '--descriptor_set_out=@OUTPUT@', proto_paths],
)
descriptor_bytes = custom_target(
  'descriptor-bytes',
  input: descriptor_set,
  output: 'descriptor_set.inc',
  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed -E "s/[0-9]+/&,/g"', '@INPUT@'],
  capture: true,
)

subdir('compiler')

kilnd = executable(
  'kilnd',
  'access/access.c',
  'access/certificates.c',
  'access/credentials.c',
  'arguments.c',
  'main.c',
  'rpc/admission.c',
  'rpc/cache_service.c',
  'rpc/call.c',
  'rpc/compiler_service.c',
  'rpc/connection.c',
  'rpc/descriptors.c',
  'rpc/health_service.c',
  'rpc/listener.c',
  'rpc/metrics.c',
  'rpc/reflection_service.c',
  'rpc/server.c',
  'rpc/session.c',
  'rpc/stats.c',
  'rpc/supervisor.c',
  'settings.c',
  descriptor_bytes,
  dependencies: [compiler_dep, jobs_dep, dependency('libnghttp2')],
  install: true,
)
