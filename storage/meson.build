storage_needs = [
  common_dep,
  threads_dep,
  dependency('libcurl', version: '>=7.88'),
  dependency('libxxhash', version: '>=0.8'),
  dependency('sqlite3', version: '>=3.35'),
]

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
  'shared/courier.c',
  'shared/fetching.c',
  'shared/location.c',
  'shared/object.c',
  'shared/outbox.c',
  'shared/secrets.c',
  'shared/shared.c',
  'space.c',
  'usage.c',
  'writing.c',
  dependencies: storage_needs,
)
storage_dep = declare_dependency(link_with: storage_lib, dependencies: storage_needs)
