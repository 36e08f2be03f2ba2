"""Solves a dataflow problem over a graph's values, as the compiler's own solver does."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from kiln._errors import UsageError

if TYPE_CHECKING:
    from kiln._graph import Graph, Node, Region, Value

Fact = TypeVar("Fact")

_ROUNDS_BEFORE_WIDENING = 3
_MAX_ROUNDS = 1000


class Edge(NamedTuple):
    """A value becomes another at a region's border, or at the end of a loop's iteration."""

    source: "Value"
    target: "Value"
    is_back: bool = False


class Solver(Generic[Fact]):
    def __init__(
        self,
        transfer: "Callable[[Node, list[Fact]], Sequence[Fact]]",
        join: Callable[[Fact, Fact], Fact],
        bottom: Fact,
        widen: Callable[[Fact, Fact], Fact] | None,
    ) -> None:
        self._transfer, self._join, self._bottom, self._widen = transfer, join, bottom, widen
        self._facts: dict[Value, Fact] = {}
        self._rounds = Counter[Edge]()

    def solve(
        self, graph: "Graph", start: "Callable[[Value], Fact] | None", is_forward: bool
    ) -> "dict[Value, Fact]":
        steps = list(_steps(graph.regions[0]))
        self._facts = dict.fromkeys(graph.values, self._bottom)
        if start:
            entered = {step.target for step in steps if isinstance(step, Edge)}
            sources = [v for v in graph.values if v.producer is None and v not in entered]
            self._facts |= {v: start(v) for v in (sources if is_forward else graph.outputs)}
        while self._sweep(steps if is_forward else steps[::-1], is_forward):
            pass
        return self._facts

    def _sweep(self, steps: "list[Node | Edge]", is_forward: bool) -> bool:
        """Return whether a fact changed behind the sweep's back."""
        before = self._rounds.total()
        for step in steps:
            if isinstance(step, Edge):
                self._carry(step if is_forward else Edge(step.target, step.source, step.is_back))
            else:
                self._visit(step, is_forward)
        return self._rounds.total() > before

    def _visit(self, node: "Node", is_forward: bool) -> None:
        # Each iteration's condition steers a loop, and they all pass through this parameter.
        inputs = node.inputs
        if _is_loop(node):
            inputs = [*inputs[:1], node.regions[0].parameters[1], *inputs[2:]]
        read, written = (inputs, node.outputs) if is_forward else (node.outputs, inputs)
        facts = self._transfer(node, [self._facts[v] if v else self._bottom for v in read])
        if not isinstance(facts, Sequence) or len(facts) != len(written):
            raise UsageError(f"transfer must return a list of {len(written)} facts for {node}")
        for value, fact in zip(written, facts, strict=True):
            if value:
                self._facts[value] = self._join(self._facts[value], fact)

    def _carry(self, edge: Edge) -> None:
        old = self._facts[edge.target]
        new = self._join(old, self._facts[edge.source])
        if edge.is_back and new != old:
            self._rounds[edge] += 1
            if self._rounds[edge] > _MAX_ROUNDS:
                raise UsageError(f"the fact of {edge.target} keeps growing in a loop; give widen")
            if self._widen and self._rounds[edge] > _ROUNDS_BEFORE_WIDENING:
                new = self._widen(old, new)
        self._facts[edge.target] = new


def _is_loop(node: "Node") -> bool:
    return node.op == "Loop" and bool(node.regions)


def _steps(region: "Region") -> "Iterator[Node | Edge]":
    """Back edges stand on both sides of a body, so that they follow it in either direction."""
    for node in region.nodes:
        for inner in node.regions:
            entering, back, leaving = _borders(node, inner)
            yield from entering + back
            yield from _steps(inner)
            yield from back + leaving
        yield node


def _borders(node: "Node", region: "Region") -> tuple[list[Edge], list[Edge], list[Edge]]:
    inputs, parameters, results = node.inputs, region.parameters, region.results
    steering = 1 if _is_loop(node) else 0  # the condition, which is no output
    if _is_loop(node):
        inputs, parameters = inputs[1:], parameters[1:]
        carried = len(parameters)
    else:  # Scan of opset 8 has one more input in front, and If has only its condition
        inputs = inputs[len(inputs) - len(parameters) :]
        carried = len(parameters) - node.attributes.get("num_scan_inputs", len(parameters))
    return (
        _edges(inputs, parameters),
        _edges(results[:carried], parameters, is_back=True),
        _edges(results[steering:], node.outputs) + _edges(inputs[steering:carried], node.outputs),
    )


def _edges(
    sources: "Sequence[Value | None]", targets: "Sequence[Value | None]", is_back: bool = False
) -> list[Edge]:
    return [Edge(a, b, is_back) for a, b in zip(sources, targets, strict=False) if a and b]
