// Every analysis, each after those that it needs. ANALYSIS(COST, cost) stands for `cost_analysis`
// in cost.c, and makes COST_ANALYSIS its bit in sets of analyses. The build reads this list too.
ANALYSIS(CALLS, calls)
ANALYSIS(GRAPH, graph)
ANALYSIS(ATTRIBUTES, attributes)
ANALYSIS(DOMINATORS, dominators)
ANALYSIS(SHAPES, shapes)
ANALYSIS(CONTROL, control)
ANALYSIS(COST, cost)
ANALYSIS(CUTS, cuts)
ANALYSIS(USES, uses)
ANALYSIS(OUTLINES, outlines)
ANALYSIS(LIVENESS, liveness)
ANALYSIS(MEMORY, memory)
