// Places the graph in ranks and lanes, in time that is linear for the graphs of real models.
//
// A vertex keeps its lane down to its last reader, so an edge runs straight down past other ranks
// and crosses no vertex. Constants are left out.

// The vertices, each after those that it reads: inputs, then nodes, then outputs.
function listVertices(report, isShown) {
  const producers = report.cells("values", "node");
  const members = report.rowsBy("nodes", "region"), subgraphs = report.rowsBy("regions", "node");
  const valuesOf = (table, key) => {
    const values = report.cells(table, "value");
    return report.rowsBy(table, key).map((rows) => rows.map((row) => values[row]));
  };
  const inputs = valuesOf("inputs", "node"), results = valuesOf("results", "region");
  const vertices = [], ofNode = [], ofInput = new Map();
  const add = (vertex, values) => {
    const sources = values.map((value) => ofInput.get(value) ?? ofNode[producers[value]]);
    vertices.push(
        Object.assign(vertex, {sources: [...new Set(sources)].filter(Boolean), readers: []}));
    for (const source of vertex.sources) source.readers.push(vertex);
    return vertex;
  };
  const addRegion = (region) => {
    for (const node of members[region] ?? []) {
      const inner = subgraphs[node] ?? [];
      inner.forEach(addRegion);
      const read = [inputs[node] ?? [], ...inner.map((each) => results[each] ?? [])].flat();
      if (isShown(node)) ofNode[node] = add({node, isNested: region > 0}, read);
    }
  };
  const terminals = (table) =>
      (report.rowsBy(table, "region")[0] ?? []).map((row) => ({
                                                      name: report.cells(table, "name")[row],
                                                      value: report.cells(table, "value")[row],
                                                    }));
  for (const input of terminals("parameters"))
    ofInput.set(input.value, add({...input, isInput: true}, []));
  addRegion(0);
  for (const output of terminals("results")) add(output, [output.value]);
  return {vertices, ofNode};
}

// What no input leads to, such as a weight's dequantization, goes just above its first reader.
function assignRanks(vertices) {
  for (const vertex of vertices) {
    vertex.isFed = vertex.isInput || vertex.sources.some((source) => source.isFed);
    vertex.rank = greatest(vertex.sources.map((source) => source.rank + 1));
  }
  for (const vertex of [...vertices].reverse()) {
    const ranks = vertex.readers.map((reader) => reader.rank);
    if (!vertex.isFed && ranks.length > 0) vertex.rank = ranks.reduce((a, b) => Math.min(a, b)) - 1;
    vertex.lastRank = greatest(ranks, vertex.rank + 1);
  }
  const ranks = [];
  for (const vertex of vertices) (ranks[vertex.rank] ??= []).push(vertex);
  return Array.from(ranks, (rank) => rank ?? []);
}

// Returns the number of lanes. A vertex stays in the leftmost lane that one of its sources ends in.
function assignLanes(ranks) {
  const freeFrom = [];  // by lane: a rank
  const take = (vertex, lane) => {
    vertex.lane = lane;
    freeFrom[lane] = vertex.lastRank;
  };
  ranks.forEach((rank, at) => {
    const isFree = (lane) => (freeFrom[lane] ?? 0) <= at;
    for (const vertex of rank) {
      const lanes = vertex.sources.map((source) => source.lane).filter(isFree);
      if (lanes.length > 0) take(vertex, lanes.reduce((a, b) => Math.min(a, b)));
    }
    let lane = 0;
    for (const vertex of rank.filter((each) => each.lane === undefined)) {
      while (!isFree(lane)) lane++;
      take(vertex, lane);
    }
  });
  return freeFrom.length;
}

function layOut(report, isShown) {
  const {vertices, ofNode} = listVertices(report, isShown);
  const ranks = assignRanks(vertices);
  return {vertices, ofNode, ranks, laneCount: assignLanes(ranks)};
}
