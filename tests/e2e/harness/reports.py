"""Reads what `kiln analyze`, `kiln profile` and `kiln diff` print, and has models to ask about."""

import json
from typing import Any

import onnx

from harness.build import Argument
from harness.client import Kiln
from harness.models import Model, Tensors, normal, parse

Row = dict[str, Any]


def rows_of(kiln: Kiln, *arguments: Argument) -> list[Row]:
    lines = kiln(*arguments, "--format", "jsonl").stdout.split("\n")
    return [json.loads(line) for line in lines if line]


def analyze(kiln: Kiln, model: Model, analyses: str, *flags: Argument) -> list[Row]:
    return rows_of(kiln, "analyze", kiln.save(model), "--analysis", analyses, *flags)


def summarize(kiln: Kiln, model: Model, analyses: str, *flags: Argument) -> Row:
    return analyze(kiln, model, analyses, "--table", "summary", *flags)[0]


def profile(kiln: Kiln, model: Model, inputs: Tensors, *flags: Argument) -> list[Row]:
    files = kiln.save_inputs(inputs)
    return rows_of(kiln, "profile", kiln.save(model), *files, "--runs", "1", *flags)


def by(column: str, rows: list[Row]) -> dict[Any, Row]:
    """Of rows that share a key, the first counts."""
    return {row[column]: row for row in reversed(rows)}


def named(model: onnx.ModelProto) -> onnx.ModelProto:
    """Give each node the name of its first output."""

    def name_nodes(graph: onnx.GraphProto) -> None:
        for node in graph.node:
            node.name = node.output[0]
            for attribute in node.attribute:
                name_nodes(attribute.g)

    name_nodes(model.graph)
    return model


def branching_loop() -> onnx.ModelProto:
    graph = """(float[2,3] x, int64 n, bool c) => (float[2,3] y) {
        most = Constant<value=int64{7}>()
        trips = Min(n, most)
        never = Constant<value=bool{0}>()
        start = If(never) <
            then_branch = t () => (float[2,3] dead) { dead = MatMul(x, w) },
            else_branch = e () => (float[2,3] alive) { alive = Neg(x) }>
        y = Loop(trips, , start) <body = b (int64 i, bool go, float[2,3] s)
                => (bool on, float[2,3] r) {
            on = Identity(go)
            r = If(c) <
                then_branch = t () => (float[2,3] product) { product = MatMul(s, w) },
                else_branch = e () => (float[2,3] other) { other = Abs(s) }>
        }>
    }"""
    return named(parse(graph, w=normal(3, 3)))
