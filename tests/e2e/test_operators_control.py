"""If, Loop, Scan, sequences and optionals agree with ONNX Runtime."""

import numpy as np
import onnx
import pytest

from harness.models import normal, parse
from harness.reference import assert_close

NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "two": np.int64(2), "yes": np.True_}
LISTS = {"first": np.array([0]), "second": np.array([1])}


def model_of(inputs, outputs, nodes, opset=17, **weights):
    """Leaves the outputs' types to inference."""
    return parse(f"({inputs}) => ({outputs}) {{ {nodes} }}", opset, **NUMBERS, **LISTS, **weights)


def test_branches_of_equal_and_different_shapes(kiln):
    model = model_of(
        "bool c, float[n,3] x",
        "same, sized, found, total",
        """
        same, sized, found = If(c) <
            then_branch = t () => (a, b, d) {
                a = Relu(x)
                b = Concat<axis=0>(x, x)
                d = Slice(x, first, second, second)
            },
            else_branch = e () => (a, b, d) {
                a = Neg(x)
                b = Transpose(x)
                s = ReduceSum<keepdims=0>(x)
                positive = Greater(s, nought)
                d = If(positive) <then_branch = t2 () => (p) { p = Identity(x) },
                                  else_branch = e2 () => (q) { q = MatMul(x, w) }>
            }>
        total = ReduceSum(sized, first)
        """,
        nought=np.float32(0),
        w=normal(3, 19),
    )
    runs = [
        {"c": c, "x": sign * normal(n, 3)}
        for c in (True, False)
        for n in (1, 9)
        for sign in (1, -1)
    ]
    kiln.verify_runs(model, runs, "--dim", "n=0..9")


ILL_TYPED = """y = If(c) <then_branch = t () => (a) { a = MatMul(x, x) },
                          else_branch = e () => (b) { b = Abs(x) }>"""


def test_a_decided_branch_is_compiled_alone(kiln):
    model = model_of("float[2,3] x", "y", "n = Size(x) c = Less(n, two)" + ILL_TYPED)
    path = kiln.save(model)
    assert "warning" not in kiln("compile", path, "-o", path.with_suffix(".so")).stderr
    assert_close(kiln.run(path.with_suffix(".so"), {"x": normal(2, 3)}), [abs(normal(2, 3))])


def test_an_ill_typed_branch_warns_and_fails_its_runs(kiln):
    model, x = model_of("bool c, float[2,3] x", "y", ILL_TYPED), normal(2, 3)
    warning = kiln("compile", kiln.save(model), "-o", "warned.so").stderr
    assert "then_branch will fail" in warning
    assert "inner dimensions differ" in warning
    artifact = kiln.compile(model)
    assert_close(kiln.run(artifact, {"c": np.False_, "x": x}), [abs(x)])
    assert "condition of a branch" in kiln.failed_run(artifact, {"c": np.True_, "x": x})


def test_loops_end_by_count_or_condition(kiln):
    model = model_of(
        "int64 m, bool c, float[19] x",
        "a, b, count, grown, each, index",
        """
        step = Abs(x)
        a, b = Loop(m, c, x, step) <body = swap (int64 i, bool go, p, q) => (again, r, s) {
            again = Identity(go)
            r = Add(q, step)
            s = Identity(p)
        }>
        count = Loop("", c, zero) <body = until (int64 i, bool go, k) => (again, next) {
            next = Add(k, two)
            again = Less(next, m)
        }>
        most = Min(m, six)
        grown, each, index = Loop(most, yes, x) <body = collect (int64 i, bool go, p)
                                                 => (again, q, r, j) {
            q = Add(p, p)
            again = Or(c, no)
            r = Neg(q)
            j = Identity(i)
        }>
        """,
        six=np.int64(6),
        no=np.False_,
    )
    runs = [{"m": m, "c": c, "x": normal(19)} for m in (1, 4, 11) for c in (True, False)]
    artifact = kiln.verify_runs(model, runs)
    a, _, _, grown, each, index = kiln.run(artifact, {"m": -3, "c": True, "x": normal(19)})
    assert_close([a, grown], [normal(19)] * 2)
    assert (each.shape, index.shape) == ((0, 19), (0,))


def test_carried_shapes_may_grow_slide_and_shrink(kiln):
    model = model_of(
        "float[n,3] x, int64 m",
        "grown, shrunk, rows, window",
        """
        shape = Shape(x)
        n = Gather(shape, zero)
        start = Slice(x, first, first, first)
        grown, shrunk, rows = Loop(n, yes, start, x) <body = b (int64 i, bool go, all, rest)
                                                      => (again, more, less, row) {
            again = Identity(go)
            from = Unsqueeze(i, first)
            to = Add(from, second)
            row = Slice(x, from, to, first)
            head = Slice(rest, first, second, first)
            more = Concat<axis=0>(all, row, head)
            less = Slice(rest, second, far, first)
        }>
        window = Loop(m, yes, start) <body = w (int64 i, bool go, old) => (again, new) {
            again = Identity(go)
            scaled = Add(old, old)
            joined = Concat<axis=0>(x, scaled)
            new = Slice(joined, first, seven, first)
        }>
        """,
        far=np.array([2**62]),
        seven=np.array([7]),
    )
    runs = [{"x": normal(n, 3), "m": m} for n, m in ((1, 0), (2, 9), (5, 1))]
    kiln.verify_runs(model, runs, "--dim", "n=1..5")


@pytest.mark.parametrize(
    ("trips", "nodes"),
    [
        ("m", "fewer = Compress<axis=0>(scores, keep) rest = Compress<axis=0>(boxes, keep)"),
        (
            "m",
            "found = NonZero(keep) at = Squeeze(found, first)"
            " fewer = Gather(scores, at) rest = Gather(boxes, at)",
        ),
        ("m", "fewer = Unique(scores) rest = Neg(boxes)"),
        (
            "two",
            "kept = Compress(scores, keep) fewer = Concat<axis=0>(kept, s) rest = Neg(boxes)",
        ),
    ],
    ids=["Compress", "NonZero", "Unique", "refilled"],
)
def test_data_may_thin_out_carried_tensors(kiln, trips, nodes):
    model = model_of(
        "float[n,4] x, float[n] s, int64 m",
        "y, t",
        f"""
        y, t = Loop({trips}, yes, x, s) <body = b (int64 i, bool go, boxes, scores)
                                         => (again, rest, fewer) {{
            again = Identity(go)
            least = ReduceMin(scores)
            keep = Greater(scores, least)
            {nodes}
        }}>
        """,
    )
    runs = [{"x": normal(n, 4), "s": normal(n), "m": m} for n, m in ((1, 1), (4, 0), (7, 3))]
    assert kiln.verify_runs(model, runs, "--dim", "n=1..7").report["workspace_bytes"] < 8192


def test_a_decoder_appends_what_follows_from_its_last_token(kiln):
    model = model_of(
        "int64[n] prompt",
        "tokens, length",
        """
        tokens, length = Loop("", yes, prompt, zero) <body = b (int64 i, bool go, old, count)
                                                      => (again, new, counted) {
            last = Slice(old, back, far, first)
            logits = Gather(table, last)
            token = ArgMax<axis=1, keepdims=0>(logits)
            new = Concat<axis=0>(old, token)
            next = Add(count, one)
            counted = Identity(next)
            again = Less(next, five)
        }>
        """,
        back=np.array([-1]),
        far=np.array([2**63 - 1]),
        five=np.int64(5),
        table=normal(9, 9),
    )
    runs = [{"prompt": prompt} for prompt in ([3], [8, 0, 5, 1])]
    assert kiln.verify_runs(model, runs, "--dim", "n=1..4").report["workspace_bytes"] < 4096


def test_a_short_loop_may_add_an_axis_in_each_iteration(kiln):
    """Like PyTorch's export of as_strided, which follows the pooling in ConvNeXt and Swin."""
    model = model_of(
        "float[n,6] x",
        "y",
        """
        rows = Shape<end=1>(x)
        sizes = Concat<axis=0>(rows, inner)
        none = SequenceEmpty<dtype=7>()
        offsets, all = Loop(three, "", zero, none) <body = b (int64 i, bool go, old, units)
                                                    => (again, new, longer) {
            again = Identity(go)
            axis = Sub(two, i)
            from = Unsqueeze(axis, first)
            tail = Slice(sizes, from, far)
            wide = Expand(old, tail)
            size = Gather(sizes, axis)
            stride = Gather(strides, axis)
            steps = Range(zero, size, one)
            moves = Mul(steps, stride)
            length = Unsqueeze(size, first)
            listed = SequenceInsert(units, length, zero)
            shape = ConcatFromSequence<axis=0>(listed)
            column = Reshape(moves, shape)
            new = Add(wide, column)
            longer = SequenceInsert(units, second)
        }>
        flat = Reshape(x, back)
        y = Gather(flat, offsets)
        """,
        three=np.int64(3),
        inner=np.array([3, 2]),
        strides=np.array([6, 1, 3]),
        far=np.array([3]),
        back=np.array([-1]),
    )
    kiln.verify_runs(model, [{"x": normal(n, 6)} for n in (1, 4)], "--dim", "n=1..4")


@pytest.mark.parametrize("condition", ["Identity(go)", "Less(i, one)"])
def test_a_short_loop_may_double_what_it_carries(kiln, condition):
    model = model_of(
        "float[n] x",
        "y, sums",
        f"""
        y, sums = Loop(four, yes, x) <body = b (int64 i, bool go, old) => (again, new, sum) {{
            again = {condition}
            squares = Mul(old, old)
            new = Concat<axis=0>(old, squares)
            sum = ReduceSum(new)
        }}>
        """,
        four=np.int64(4),
    )
    kiln.verify_runs(model, [{"x": normal(n)} for n in (1, 3)], "--dim", "n=1..3")


def nested_loops(depth, innermost):
    nodes = f"y0 = {innermost}"
    for level in range(1, depth + 1):
        nodes = f"""y{level} = Loop(one, yes, x{level}) <body = b (int64 i{level}, bool go{level},
            x{level - 1}) => (on{level}, y{level - 1}) {{
            on{level} = Identity(go{level}) {nodes} }}>"""
    return model_of(f"float[3] x{depth}", f"y{depth}", nodes)


def test_deep_nesting_takes_no_exponential_time(kiln):
    artifact = kiln.compile(nested_loops(24, "Neg(x0)"))
    assert_close(kiln.run(artifact, {"x": normal(3)}), [-normal(3)])
    assert "nest fewer loops" in kiln.refusal(nested_loops(24, "Concat<axis=0>(x0, x24)"))


def test_scan_along_any_axis_in_any_direction(kiln):
    model = model_of(
        "float[3] s, float[n,3] x, float[3,n] y",
        "last, sums, products",
        """
        last, sums, products = Scan(s, x, y) <
            num_scan_inputs = 2, scan_input_axes = [0, -1], scan_input_directions = [0, 1],
            scan_output_axes = [-1, 0], scan_output_directions = [0, 1],
            body = b (float[3] old, float[3] p, float[3] q)
                     => (float[3] new, float[3] u, float[3] v) {
                v = Mul(p, q)
                new = Add(old, v)
                u = Identity(new)
            }>
        """,
    )
    runs = [{"s": normal(3), "x": normal(n, 3), "y": normal(3, n)} for n in (1, 2, 40)]
    kiln.verify_runs(model, runs, "--dim", "n=1..40")


def test_scan_at_opset_8_has_rows_of_their_own_lengths(kiln):
    model = model_of(
        "int64[3] lengths, float[3,2] s, float[3,4,2] x",
        "last, sums",
        """
        last, sums = Scan(lengths, s, x) <num_scan_inputs = 1, directions = [1],
            body = b (float[2] old, float[2] p) => (float[2] new, float[2] u) {
                new = Add(old, p)
                u = Identity(new)
            }>
        """,
        opset=8,
    )
    inputs = {"s": normal(3, 2), "x": normal(3, 4, 2)}
    artifact = kiln.verify_runs(model, [{"lengths": [4, 1, 3], **inputs}])
    assert "these sizes" in kiln.failed_run(artifact, {"lengths": [5, 1, 3], **inputs})


def test_sequences_as_lists_and_stacks(kiln):
    model = model_of(
        "int64 at, float[n,6] x",
        "count, picked, joined, stacked, ragged, mapped, flat",
        """
        rows = SplitToSequence<keepdims=0>(x)
        picked = SequenceAt(rows, at)
        negated = Neg(picked)
        longer = SequenceInsert(rows, negated, at)
        shorter = SequenceErase(longer, zero)
        count = SequenceLength(longer)
        joined = ConcatFromSequence<axis=0>(shorter)
        stacked = ConcatFromSequence<axis=-1, new_axis=1>(longer)
        uneven = SplitToSequence<axis=1>(x, four)
        extended = SequenceInsert(uneven, x, one)
        ragged = ConcatFromSequence<axis=1>(extended)
        doubled = SequenceMap(extended) <body = d (float[?,?] p) => (float[?,?] q) {
            q = Add(p, p)
        }>
        mapped = ConcatFromSequence<axis=1>(doubled)
        shifted = SequenceMap(rows, picked) <body = s (float[6] p, float[6] k) => (float[6] q) {
            q = Sub(p, k)
        }>
        flat = ConcatFromSequence<axis=0>(shifted)
        """,
        four=np.int64(4),
    )
    runs = [{"at": at, "x": normal(n, 6)} for n, at in ((1, 0), (5, -2), (5, 4), (7, -7))]
    artifact = kiln.verify_runs(model, runs, "--dim", "n=1..7")
    assert "these sizes" in kiln.failed_run(artifact, {"at": 3, "x": normal(3, 6)})


def test_a_body_may_declare_its_counters_as_vectors(kiln):
    model = model_of(
        "float[2] x",
        "last, numbers, conditions",
        """
        last, numbers, conditions = Loop(two, "", x) <
                body = b (int64[1] i, bool[1] go, p) => (again, q, number, condition) {
            again = Identity(go)
            q = Neg(p)
            number = Identity(i)
            condition = Not(go)
        }>""",
    )
    kiln.verify_runs(model, [{"x": normal(2)}])


def test_loops_append_to_sequences(kiln):
    model = model_of(
        "float[n,4] x",
        "every, some",
        """
        rows = SplitToSequence<keepdims=0>(x)
        n = SequenceLength(rows)
        none = SequenceEmpty()
        all, kept = Loop(n, yes, none, none) <body = b (int64 i, bool go, seq(float[4]) a,
                seq(float[4]) k) => (bool again, seq(float[4]) a2, seq(float[4]) k1) {
            again = Identity(go)
            row = SequenceAt(rows, i)
            other = Abs(row)
            a1 = SequenceInsert(a, row)
            a2 = SequenceInsert(a1, other)
            rest = Mod(i, two)
            even = Equal(rest, zero)
            k1 = If(even) <then_branch = t () => (seq(float[4]) p) { p = SequenceInsert(k, row) },
                           else_branch = e () => (seq(float[4]) q) { q = Identity(k) }>
        }>
        every = ConcatFromSequence<axis=0, new_axis=1>(all)
        some = ConcatFromSequence<axis=0>(kept)
        """,
    )
    kiln.verify_runs(model, [{"x": normal(n, 4)} for n in (1, 4, 9)], "--dim", "n=1..9")


def test_optionals(kiln):
    model = model_of(
        "float[3] x",
        "has, y, lacks",
        "o = Optional(x) has = OptionalHasElement(o) y = OptionalGetElement(o)"
        " lacks = OptionalHasElement(nothing)",
    )
    kind = onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [3])
    model.graph.node.insert(0, onnx.helper.make_node("Optional", [], ["nothing"], type=kind))
    kiln.verify(model)


def loop(head, nodes, results="q"):
    return f"{head} <body = b (int64 i, bool go, p) => (on, {results}) {{ on = Not(no) {nodes} }}>"


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = SplitToSequence(x)", "'y' is a sequence"),
        ("s = SplitToSequence(x) y = Relu(s)", "should be a tensor, but is a sequence"),
        ("y = SequenceLength(x)", "should be a sequence, but is a tensor"),
        ("s = SequenceConstruct(x) y = SequenceAt(s, two)", "out of range"),
        (loop("z, y = Loop(m, yes, x)", "q = Neg(p) r = Abs(p)", "q, r"), "--bind m="),
        (loop('y = Loop("", "", x)', "q = Neg(p)"), "never ends"),
        (loop("y = Loop(m, yes, x)", "q = Concat<axis=0>(p, x)"), "grow with each iteration"),
        (loop("y = Loop(m, yes, x)", "q = Concat<axis=0>(p, p)"), "end the body with a Slice"),
        (loop("y = Loop(m, yes, x)", "q = Unsqueeze(p, first)"), "number of axes"),
        (
            loop("c = Less(m, two) y = Loop(two, c, x)", "q = Unsqueeze(p, first)"),
            "number of axes",
        ),
        (loop("y = Loop(two, yes, x, x)", "q = Neg(p)"), "its body has 3 inputs"),
        (
            """c = Less(m, two)
            y = If(c) <then_branch = t () => (a) { a = Unsqueeze(x, first) },
                       else_branch = e () => (b) { b = Abs(x) }>""",
            "float[1,3] in one branch and float[3] in the other",
        ),
    ],
)
def test_refusals(kiln, nodes, message):
    assert message in kiln.refusal(model_of("int64 m, float[3] x", "y", nodes, no=np.False_))


def test_nested_loops_grow_one_tensor(kiln):
    artifact = kiln.compile(nested_loops(3, "Concat<axis=0>(x0, x3)"))
    assert_close(kiln.run(artifact, {"x": normal(3)}), [np.tile(normal(3), 2)])


def test_sizes_found_in_a_body_must_agree_to_be_stacked(kiln):
    model = model_of(
        "float[n,4] x",
        "places",
        """
        places = Scan(x) <num_scan_inputs = 1, body = b (float[4] row) => (int64[1,?] found) {
            found = NonZero(row)
        }>
        """,
    )
    x = np.float32([[0, 1, 0, 2], [3, 4, 0, 0]])
    artifact = kiln.verify_runs(model, [{"x": x}], "--dim", "n=0..3")
    assert kiln.run(artifact, {"x": x[:0]})[0].shape == (0, 1, 0)
    assert "these sizes" in kiln.failed_run(
        artifact, {"x": np.float32([[0, 1, 0, 2], [3, 0, 0, 0]])}
    )


def test_a_loop_warns_that_its_sequence_needs_one_shape(kiln):
    body = "found = NonZero(x) q = SequenceInsert(p, found)"
    nodes = f"e = SequenceEmpty<dtype=7>() {loop('s = Loop(two, yes, e)', body)}"
    model = model_of("float[3] x", "y", nodes + " y = ConcatFromSequence<axis=1>(s)", no=np.False_)
    assert "all have one shape" in kiln("compile", kiln.save(model), "-o", "warned.so").stderr
    (y,) = kiln.run(kiln.folder / "warned.so", {"x": np.float32([1, 0, 2])})
    assert y.tolist() == [[0, 2, 0, 2]]
