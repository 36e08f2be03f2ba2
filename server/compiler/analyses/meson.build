compiler_sources += files(
  'analysis.c',
  'analysis.h',
  'buffers.c',
  'buffers.h',
  'dataflow.c',
  'dataflow.h',
  'interval.c',
  'interval.h',
  'range_solver.c',
  'range_solver.h',
  'region_tree.c',
  'region_tree.h',
  'report.c',
  'report.h',
  'table.h',
)

# Each analysis in the table is a file, with a header if others read its result.
fs = import('fs')
foreach line : fs.read('table.h').split('\n')
  if line.startswith('ANALYSIS(')
    name = line.split(',')[1].strip(' )')
    compiler_sources += files(name + '.c', fs.exists(name + '.h') ? name + '.h' : [])
  endif
endforeach
