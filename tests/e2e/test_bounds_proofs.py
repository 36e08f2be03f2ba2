"""Random guarded accesses: whatever kiln accepts is in bounds, and reads what Python would."""

import itertools
import random
import re

import numpy as np
import onnx
import pytest

from harness.libraries import calling, library
from harness.models import normal

SIZES = {"n": range(1, 10), "m": range(1, 4)}
FLAGS = [f"--dim={name}={sizes[0]}..{sizes[-1]}" for name, sizes in SIZES.items()]


def random_size(draw, depth):
    """Return an expression that means the same to kiln and to Python."""
    if depth == 0:
        return draw.choice(["i", "i", "j", "n", "m", "1", "2"])
    a, b = random_size(draw, depth - 1), random_size(draw, draw.randrange(depth))
    divisor = draw.choice(["2", "3", "n", "m"])
    forms = ["({a} + {b})", "({a} - {b})", "({a} - {b})", "({a} * {d})", "({a} // {d})"]
    forms += ["({a} % {d})", "min({a}, {b})", "max({a}, {b})", "abs({a})"]
    return draw.choice(forms).format(a=a, b=b, d=divisor)


def random_access(draw):
    at = random_size(draw, draw.randint(1, 3))
    tests = [f"{at} >= 0", f"{at} < n", f"{at} <= n", f"not {at} < 0", f"0 <= {at} < n"]
    for relation in ("<", ">=", "==", "!="):
        tests.append(f"{random_size(draw, 1)} {relation} {random_size(draw, 0)}")
    return f" {draw.choice(['and', 'and', 'or'])} ".join(draw.sample(tests, 2)), at


def positions(access, n, m):
    """Return the subscript at each index, or None where the guard fails."""
    code = compile(f"{access[1]} if {access[0]} else None", "access", "eval")
    return [[eval(code, {"i": i, "j": j, "n": n, "m": m}) for j in range(m)] for i in range(n)]


def is_in_bounds(access):
    return all(
        at is None or 0 <= at < n
        for n, m in itertools.product(*SIZES.values())
        for row in positions(access, n, m)
        for at in row
    )


def arguments_for(kiln, accesses):
    model, definitions = calling("(float[n] x, float[m] w) => () {}"), []
    for k, (guard, at) in enumerate(accesses):
        definitions.append(
            f"F{k} (x, w) => (y) where {{ x: T[n]  w: T[m] }}"
            f"{{ y[i < n, j < m] = {guard} ? x[{at}] : 9 }}"
        )
        model.graph.node.append(onnx.helper.make_node(f"F{k}", "xw", [f"y{k}"], domain="acme"))
        model.graph.output.append(onnx.helper.make_tensor_value_info(f"y{k}", 1, None))
    return kiln.save(model), *library(kiln, *definitions), *FLAGS


def judge(kiln, count):
    """Return random accesses as those that kiln accepts and those that it refuses."""
    draw = random.Random(count)
    accesses = [random_access(draw) for _ in range(count)]
    stderr = kiln("check", *arguments_for(kiln, accesses), status=1).stderr
    refused = {int(k) for k in re.findall(r"error: node \d+ \(F(\d+)\): .*out of bounds", stderr)}
    assert len(refused) == stderr.count("error: ")
    return [a for k, a in enumerate(accesses) if k not in refused], [accesses[k] for k in refused]


def test_accepted_accesses_are_in_bounds_and_few_safe_ones_are_refused(kiln):
    accepted, refused = judge(kiln, 400)
    assert [access for access in accepted if not is_in_bounds(access)] == []
    assert sum(map(is_in_bounds, refused)) < len(accepted) / 10


@pytest.mark.heavy
def test_accepted_accesses_read_the_right_elements(kiln):
    accepted, _ = judge(kiln, 50)
    artifact = kiln.compile(*arguments_for(kiln, accepted))
    for n, m in ((1, 1), (4, 3), (9, 2)):
        x = normal(n)
        for access, y in zip(accepted, kiln.run(artifact, {"x": x, "w": normal(m)}), strict=True):
            expected = [
                [9 if at is None else x[at] for at in row] for row in positions(access, n, m)
            ]
            np.testing.assert_array_equal(y, np.float32(expected), err_msg=str(access))
