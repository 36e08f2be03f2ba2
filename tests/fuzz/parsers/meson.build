# Each target is linked with libFuzzer for long runs, and otherwise with a seeded stand-in for it.
fuzz_targets = {
  'compiler': {'sources': files('compiler.c'), 'dependencies': [compiler_dep, jobs_dep, client_dep]},
  'grpc': {'sources': files('grpc.c'), 'dependencies': [jobs_dep]},
  'loader': {'sources': files('loader.c'), 'dependencies': [client_dep]},
  'settings': {
    'sources': files(
      '../../../server/access/credentials.c',
      '../../../server/settings.c',
      'settings.c',
    ),
    'dependencies': [jobs_dep],
  },
  'shared': {'sources': files('shared.c'), 'dependencies': [jobs_dep]},
}

fuzzers = []
foreach name, target : fuzz_targets
  fuzzers += executable(
    'fuzz-' + name,
    target['sources'],
    'edits.c',
    get_option('libfuzzer') ? 'libfuzzer.c' : 'replay.c',
    include_directories: root_include,
    dependencies: target['dependencies'],
    link_args: get_option('libfuzzer') ? '-fsanitize=fuzzer' : [],
  )
endforeach
alias_target('fuzzers', fuzzers)
