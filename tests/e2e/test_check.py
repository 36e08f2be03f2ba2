"""`kiln check` lists every obstacle in a model at once, and compiles nothing."""

import re

import onnx
import pytest

from harness.models import dense, normal, parse


def obstacles(kiln, model, *options):
    result = kiln("check", kiln.save(model), *options, status=1)
    assert result.stdout == ""
    return re.split("^error: ", result.stderr, flags=re.MULTILINE)[1:]


def assert_matches(found, *patterns):
    """Assert that each pattern has an obstacle of its own, and that there are no others."""
    assert len(found) == len(patterns), found
    for pattern in patterns:
        assert sum(bool(re.search(pattern, text, re.DOTALL)) for text in found) == 1, (
            pattern,
            found,
        )


def test_sound_model_passes_and_nothing_is_compiled(start_daemon, connect):
    kiln = connect(start_daemon())
    model = kiln.save(dense("n"))
    assert kiln("check", model, "--dim", "n=1..4").stdout == "no obstacles\n"
    stats = kiln.stats()
    assert stats["compiles"] == stats["cache_artifacts"] == 0
    kiln.compile(model, "--dim", "n=1..4")
    assert_matches(obstacles(kiln, model), "free dimension 'n'")


def test_every_kind_of_obstacle_is_listed_at_once(kiln):
    model = parse(
        """(float[batch,3] x, float[?,2] loose, float[] shapeless, string[1] text,
            seq(float[2]) list, int64[2] wanted, float[6] flat, int32[2] counts)
           => (float[] a, float[] b, float[] c, float[] d, float[] e, float[] f, float[] g,
               float[] h, string[] words) {
            [first] unknown = Frobnicate(x)
            [second] a = Frobnicate(unknown)
            [other] b = Twiddle(x)
            [soft] c = Softmax <axis = "last"> (x)
            [sharp] d = Softmax <sharpness = 2> (x)
            [fc] e = MatMul(x, w)
            [fold] f = Reshape(flat, wanted)
            g = Add(counts, counts)
            h = Relu(shapeless)
            words = Identity(text)
        }""",
        w=normal(5, 4),
    )
    assert_matches(
        obstacles(kiln, model, "--dim", "bacth=1", "--bind", "absent=1"),
        "'first'.*unknown operator 'Frobnicate'.*also at node 1 'second'",
        "'other'.*unknown operator 'Twiddle'",
        "'soft'.*'axis' should be an integer",
        "'sharp'.*'sharpness'",
        "input 'text' has the type string",
        "input 'list' isn't a tensor",
        "output 'words' has the type string",
        "--bind names 'absent'",
        "--dim names 'bacth'.*'batch'",
        "input 'shapeless' has no declared shape",
        "--dim batch=",
        r"--shape loose=1\.\.8x2",
        "'fc'.*3 and 5",
        "'fold'.*--bind wanted=",
        "output 'g'.*declared as float.*int32",
    )


def test_only_inputs_whose_values_decide_a_shape_are_named(kiln):
    model = parse("""(float[12] x, float[2,7] like, int64[1] part, int64[1] whole) => (float[] y) {
        rows = Shape <end = 1> (like)
        columns = Add(whole, part)
        shape = Concat <axis = 0> (rows, columns)
        y = Reshape(x, shape)
    }""")
    (found,) = obstacles(kiln, model)
    assert re.findall(r"--bind (\w+)=", found) == ["part", "whole"]
    kiln("check", kiln.save(model), "--bind", "part=2", "--bind", "whole=4")


def test_obstacles_inside_subgraphs_and_functions_say_where(kiln):
    model = parse("""(bool c, float[2] x) => (float[2] y, float[2] z) {
        [choice] y = If(c) <then_branch = t () => (float[2] p) { [inner] p = Frobnicate(x) },
                            else_branch = e () => (float[2] q) { q = Relu(x) }>
        [call] z = local.Block(x)
    }
    <domain: "local", opset_import: ["": 17]> Block (a) => (b) { [deep] b = Twiddle(a) }""")
    assert_matches(
        obstacles(kiln, model),
        "'inner'.*Frobnicate.*inside node 0 'choice'",
        "'deep'.*Twiddle.*inside node 1 'call'",
    )


@pytest.mark.parametrize(
    ("operator", "reason"),
    [
        ("RandomNormalLike", "no random numbers"),
        ("Bernoulli", "no random numbers"),
        ("StringNormalizer", "no strings"),
        ("ImageDecoder", "no image codecs"),
        ("ai.onnx.preview.training.Adam", "not training"),
    ],
)
def test_operator_out_of_scope_says_why(kiln, operator, reason):
    model = parse(f"(float[2] x) => (float[2] y) {{ y = {operator}(x) }}", opset=22)
    assert_matches(obstacles(kiln, model), f"out of scope: .*{reason}")
    assert reason in kiln.refusal(model)


def test_check_lists_more_than_a_compile(kiln):
    model = parse("(float[2] v0) => (float[2] v30) {}")
    model.graph.node.extend(
        onnx.helper.make_node(f"Unknown{i}", [f"v{i}"], [f"v{i + 1}"]) for i in range(30)
    )
    assert len(obstacles(kiln, model)) == 30
    assert kiln.refusal(model).endswith("error: and 10 more obstacles\n")


def test_damaged_file_is_one_obstacle(kiln, tmp_path):
    (tmp_path / "empty.onnx").touch()
    assert_matches(obstacles(kiln, tmp_path / "empty.onnx"), "is empty")


def test_sequence_output_hides_no_other_obstacle(kiln):
    model = parse("""(float[2] x, float[3] z) => (seq(float[2]) list, float[2] y) {
        list = SequenceConstruct(x, x)
        [sum] y = Add(x, z)
    }""")
    assert_matches(obstacles(kiln, model), "'list'.*sequence", "'sum'")


def test_string_constant_hides_no_other_obstacle(kiln):
    model = parse("""(float[2] x, float[3] z) => (string[1] label, float[2] y)
        <string[1] label = {"cat"}> { [sum] y = Add(x, z) }""")
    assert_matches(obstacles(kiln, model), "'label'.*string", "'sum'")
