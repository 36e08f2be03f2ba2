sqlite_dep = dependency('sqlite3', version: '>=3.35')
xxhash_dep = dependency('libxxhash', version: '>=0.8')

storage_lib = static_library(
  'kiln-storage',
  'cache.c',
  'care.c',
  'connections.c',
  'database.c',
  'error.c',
  'eviction.c',
  'folder.c',
  'ledger.c',
  'memos.c',
  'reading.c',
  'schema.c',
  'space.c',
  'usage.c',
  'writing.c',
  dependencies: [common_dep, sqlite_dep, threads_dep, xxhash_dep],
)
storage_dep = declare_dependency(
  link_with: storage_lib,
  dependencies: [common_dep, sqlite_dep, threads_dep, xxhash_dep],
)
