project('app', 'c', meson_version: '>=0.60')

models = {
  'encoder': ['encoder.onnx', ['--dim', 'batch=1']],
  'head': ['head.onnx', []],
}

# Makes `model_deps`, with a dependency for each of `models`. Copy it as it is.
kiln = find_program('kiln', native: true)
kiln_targets = {'linux x86_64': 'x86-64,x86-64-v3,x86-64-v4', 'linux aarch64': 'aarch64'}
kiln_platform = host_machine.system() + ' ' + host_machine.cpu_family()
model_deps = {}
foreach name, model : models
  compiled = custom_target(
    input: model[0],
    output: [name + '.a', name + '.h'],
    depfile: name + '.d',
    command: [
      [kiln, 'compile', '@INPUT@', '-o', '@OUTPUT0@', '--emit', 'a', '--name', name],
      ['--target', kiln_targets[kiln_platform], '--depfile', '@DEPFILE@', model[1]],
    ],
  )
  model_deps += {
    name: declare_dependency(
      link_with: compiled[0],
      sources: compiled[1],
      dependencies: meson.get_compiler('c').find_library('m'),
    ),
  }
endforeach

executable('app', 'main.c', dependencies: [model_deps['encoder'], model_deps['head']])
