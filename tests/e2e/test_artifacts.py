"""Artifacts keep their promises to the programs that link them."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from harness.build import execute
from harness.descriptor import Library, RunStatus
from harness.models import normal, parse, random_inputs
from harness.networks import NETWORKS, inverted_residual, residual, squeeze_excite
from harness.reference import assert_close, run_onnxruntime
from harness.toolchain import (
    PROGRAMS,
    STRICT_C,
    WARNINGS,
    assert_source_is_clean,
    cpu_runs,
    needed_flags,
    needed_libraries,
    skip_unless_cpu_runs,
    symbols,
)


def single_layer(signature, node, **weights):
    return lambda: parse(f"{signature} {{ y = {node} }}", **weights)


# In these the kernel itself touches the caller's tensors, whose sizes fill no whole vector.
LAYERS = {
    "sigmoid": single_layer("(float[3,23] x) => (float[3,23] y)", "Sigmoid(x)"),
    "softmax": single_layer("(float[5,19] x) => (float[5,19] y)", "Softmax(x)"),
    "matmul": single_layer("(float[7,13] x) => (float[7,67] y)", "MatMul(x, w)", w=normal(13, 67)),
    "convolution": single_layer(
        "(float[1,5,9,7] x) => (float[1,19,9,7] y)",
        "Conv<pads = [1,1,1,1]>(x, w)",
        w=normal(19, 5, 3, 3),
    ),
    "depthwise": single_layer(
        "(float[1,11,9,7] x) => (float[1,11,9,7] y)",
        "Conv<pads = [1,1,1,1], group = 11>(x, w)",
        w=normal(11, 1, 3, 3),
    ),
    "pooling": single_layer(
        "(float[1,11,9,5] x) => (float[1,11,5,3] y)",
        "MaxPool<kernel_shape = [3,3], pads = [1,1,1,1], strides = [2,2]>(x)",
    ),
}

HOSTILE_NAMES = [
    "*/ #error comment /*",
    '"; int injected; "',
    "line\n#error newline\r",
    "backslash\\",
    "trigraph??/",
    "%s%n",
    "größe\u202e0",
    "\x017",
    "int",
    "class",
    "workspace",
    "model_run",
    "size_t",
    "NULL",
    "0",
    "a.b",
    "a_b",
    "A_B",
]


def link_inputs(artifact):
    """Return the compiler arguments that bring an artifact into a program."""
    include = ["-I", artifact.header.parent]
    if artifact.form != "c":
        return [*include, artifact.path, f"-Wl,-rpath,{artifact.path.parent}"]
    sources = sorted(artifact.path.glob("*.c"))
    execute("cc", "-O2", "-c", *needed_flags(artifact.header), *sources, cwd=artifact.path.parent)
    return [*include, *sorted(artifact.path.parent.glob("*.o"))]


def build_program(folder, source, *artifacts, compiler=("cc", "-std=c11")):
    inputs = [argument for artifact in artifacts for argument in link_inputs(artifact)]
    program = folder / "program"
    execute(*compiler, *WARNINGS, PROGRAMS / source, "-xnone", *inputs, "-lm", "-o", program)
    return program


def verify_program(program, *arguments, **models):
    """Give the program each NAME.input, and compare each NAME.output with ONNX Runtime's."""
    for name, model in models.items():
        random_inputs(model).popitem()[1].tofile(program.with_name(f"{name}.input"))
    execute(program, *arguments, cwd=program.parent)
    for name, model in models.items():
        [expected] = run_onnxruntime(model, random_inputs(model))
        actual = np.fromfile(program.with_name(f"{name}.output"), np.float32)
        assert_close([actual], [expected.ravel()])


def link_plugin(archive):
    plugin = archive.with_name("plugin.so")
    whole = ("-Wl,--whole-archive", archive, "-Wl,--no-whole-archive")
    execute("cc", "-shared", *whole, "-lm", "-Wl,-z,defs,-z,text,--fatal-warnings", "-o", plugin)
    return plugin


@pytest.mark.parametrize("target", ["generic", "x86-64", "x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("emit", ["so", "a"])
def test_binary_needs_only_an_old_libc_and_libm(kiln, emit, target):
    path = kiln.compile(squeeze_excite(), "--target", target, emit=emit).path
    library = path if emit == "so" else link_plugin(path)
    elf = execute("readelf", "--wide", "--dynamic", "--version-info", "--segments", library).stdout
    assert needed_libraries(library) <= {"libc.so.6", "libm.so.6"}
    for version in re.findall(r"Name: GLIBC_(\S+)", elf):
        assert tuple(map(int, version.split("."))) <= (2, 17), version
    assert re.search(r"GNU_STACK.* RW ", elf), "the stack is executable"
    assert "TEXTREL" not in elf
    imports = " ".join(symbols(library, "--dynamic", "--undefined-only"))
    assert not re.search("alloc|memalign|mmap|pthread|syscall|getenv|printf", imports)


@pytest.mark.parametrize("emit", ["so", "a", "c"])
def test_every_global_symbol_has_the_prefix(kiln, emit):
    artifact = kiln.compile(squeeze_excite(), emit=emit, name="gate")
    binaries = [artifact.path] if emit != "c" else link_inputs(artifact)[2:]
    scope = "--dynamic" if emit == "so" else "--extern-only"
    defined = {name for path in binaries for name in symbols(path, scope, "--defined-only")}
    assert {"gate_run", "gate_workspace_size", "gate_kiln_descriptor"} <= defined
    assert {name for name in defined if not name.startswith("gate_")} == set()


def test_plugin_does_not_export_an_archive(kiln):
    plugin = link_plugin(kiln.compile(residual(), emit="a").path)
    assert "model_run" in symbols(plugin)
    assert symbols(plugin, "--dynamic", "--defined-only") == set()


@pytest.mark.parametrize("second_model", [inverted_residual, lambda: residual(seed=1)])
@pytest.mark.parametrize("forms", ["so so", "a a", "c c", "so a", "a c"])
def test_two_models_link_into_one_program(kiln, tmp_path, forms, second_model):
    """The retrained copy has the same kernels as the first model."""
    models = {"first": residual(), "second": second_model()}
    artifacts = [
        kiln.compile(model, emit=emit, name=name)
        for (name, model), emit in zip(models.items(), forms.split(), strict=True)
    ]
    verify_program(build_program(tmp_path, "two_models.c", *artifacts), **models)


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_models_link_into_a_cpp_program(kiln, tmp_path, compiler):
    models = {"first": LAYERS["matmul"](), "second": LAYERS["softmax"]()}
    artifacts = [kiln.compile(model, emit="a", name=name) for name, model in models.items()]
    program = build_program(tmp_path, "two_models.c", *artifacts, compiler=(compiler, "-xc++"))
    verify_program(program, **models)


@pytest.mark.parametrize("target", ["generic", "x86-64", "x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("name", [*LAYERS, *NETWORKS])
def test_run_stays_within_unaligned_tensors(kiln, tmp_path, name, target):
    skip_unless_cpu_runs(target)
    model = (LAYERS | NETWORKS)[name]()
    program = build_program(tmp_path, "guarded.c", kiln.compile(model, "--target", target))
    for guard in ("before", "behind"):
        verify_program(program, guard, model=model)


@pytest.mark.parametrize("name", NETWORKS)
def test_workspace_contents_do_not_matter(kiln, name):
    model = NETWORKS[name]()
    inputs = random_inputs(model)
    call = Library(kiln.compile(model).path).bind(inputs)
    clean = call.run()[0].copy()
    assert_close([clean], run_onnxruntime(model, inputs))
    noise = np.random.default_rng(0).integers(0, 256, call.workspace.size)
    for garbage in (0xFF, 0x7F, noise):
        call.workspace[:] = garbage
        call.outputs[0][:] = np.nan
        assert np.array_equal(call.run()[0], clean)


@pytest.mark.parametrize("emit", ["so", "c"])
def test_many_threads_run_one_artifact(kiln, emit):
    model = residual()
    library = Library(kiln.compile(model, emit=emit).shared_object())
    inputs = [random_inputs(model, seed) for seed in range(8)]

    def distinct_results(call):
        return {call.run()[0].tobytes() for _ in range(100)}

    calls = [library.bind(each) for each in inputs]
    with ThreadPoolExecutor(len(calls)) as pool:  # ctypes lets go of Python's lock for each run
        assert [len(results) for results in pool.map(distinct_results, calls)] == [1] * len(calls)
    for call, each in zip(calls, inputs, strict=True):
        assert_close(call.outputs, run_onnxruntime(model, each))


def test_descriptor_describes_the_model(kiln):
    artifact = kiln.compile(residual(), "--target", "x86-64-v3", name="net")
    library = Library(artifact.path, "net")
    descriptor = library.descriptor
    assert (descriptor.name, descriptor.target) == (b"net", b"x86-64-v3")
    assert descriptor.key.decode() == artifact.report["key"]
    assert {b"avx2", b"fma"} <= set(descriptor.cpu_features.split())
    assert descriptor.workspace_size == artifact.report["workspace_bytes"]
    assert descriptor.weight_size == artifact.report["weight_bytes"]
    assert [(t.name, t.type, t.max_shape[: t.rank]) for t in library.inputs + library.outputs] == [
        (b"input", onnx.TensorProto.FLOAT, [1, 3, 53, 45]),
        (b"output", onnx.TensorProto.FLOAT, [1, 37]),
    ]


@pytest.mark.parametrize(
    "fault", ["short call", "null input", "null output", "null workspace", "misaligned"]
)
def test_bad_argument_is_an_error(kiln, fault):
    model = residual()
    call = Library(kiln.compile(model).path).bind(random_inputs(model))
    match fault:
        case "short call":
            call.arguments.size = 8
        case "null input":
            call.arguments.inputs[0] = None
        case "null output":
            call.arguments.outputs[0] = None
        case "null workspace":
            call.arguments.workspace = None
        case "misaligned":
            call.arguments.workspace += 32
    assert call.attempt() == RunStatus.BAD_ARGUMENT


@pytest.mark.skipif(cpu_runs("x86-64-v4"), reason="this CPU has AVX-512")
def test_missing_instructions_are_an_error(kiln):
    model = residual()
    inputs = random_inputs(model)
    path = kiln.compile(model, "--target", "x86-64-v4").path
    assert "avx512" in kiln.failed_run(path, inputs)

    library = Library(path)
    call = library.bind(inputs)
    pointers = [array.ctypes for array in (*call.inputs, *call.outputs, call.workspace)]
    assert library.symbols.model_run(*pointers) == call.attempt() == RunStatus.UNSUPPORTED_CPU


def assert_header_is_valid(header):
    source = header.parent.parent / "user.c"
    source.write_text(f'#include "{header}"\n' * 2 + "char workspace[MODEL_WORKSPACE_SIZE + 1];\n")
    for compiler in ("gcc", "clang"):
        for language in (STRICT_C, ("-xc++", "-std=c++11", "-pedantic")):
            execute(compiler, *language, *WARNINGS, "-fsyntax-only", source)


@pytest.mark.parametrize("emit", ["so", "a", "c"])
def test_header_is_c_and_cpp_and_holds_no_key(kiln, emit):
    artifact = kiln.compile(residual(batch="batch"), "--dim", "batch=1..8", emit=emit)
    assert_header_is_valid(artifact.header)
    for digest in ("key", "graph_hash"):
        assert artifact.report[digest][:8] not in artifact.header.read_text()


@pytest.mark.heavy
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("target", ["generic", "x86-64", "x86-64-v3", "x86-64-v4"])
@pytest.mark.parametrize("name", [*NETWORKS, "sigmoid"])
def test_source_builds_without_a_warning(kiln, name, target, compiler):
    artifact = kiln.compile((LAYERS | NETWORKS)[name](), "--target", target, emit="c", name="net")
    assert set(artifact.contents) == {"net.h", "net.c", "net_weights.c"}
    standard = STRICT_C if target == "generic" else ()
    assert_source_is_clean(artifact.header, compiler, "-O2", "-c", *standard)


def test_source_is_generic_by_default_and_needs_no_flags(kiln):
    artifact = kiln.compile(residual(), emit="c")
    assert needed_flags(artifact.header) == []
    assert artifact.contents == kiln.compile(residual(), "--target", "generic", emit="c").contents


def hostile_model(role):
    """One Relu for each hostile name, which its input, output or free dimension bears."""
    nodes, inputs, outputs = [], [], []
    for index, name in enumerate(HOSTILE_NAMES):
        names = {"input": f"x{index}", "output": f"y{index}", "dimension": 3} | {role: name}
        nodes.append(onnx.helper.make_node("Relu", [names["input"]], [names["output"]], name))
        for values, key in ((inputs, "input"), (outputs, "output")):
            shape = [names["dimension"], 2]
            values.append(
                onnx.helper.make_tensor_value_info(names[key], onnx.TensorProto.FLOAT, shape)
            )
    graph = onnx.helper.make_graph(nodes, HOSTILE_NAMES[0], inputs, outputs)
    return onnx.helper.make_model(
        graph, ir_version=8, opset_imports=[onnx.helper.make_opsetid("", 17)]
    )


@pytest.mark.parametrize("emit", ["so", "c"])
@pytest.mark.parametrize("role", ["input", "output", "dimension"])
def test_hostile_names_stay_text(kiln, role, emit):
    model = hostile_model(role)
    free = HOSTILE_NAMES if role == "dimension" else []
    options = [word for name in free for word in ("--dim", f"{name}=1..4")]
    inputs = random_inputs(model, **dict.fromkeys(free, 3))
    artifact = kiln.verify(model, *options, inputs=inputs, emit=emit)

    described = getattr(Library(artifact.shared_object()), f"{role}s")
    assert sorted(each.name.decode() for each in described) == sorted(HOSTILE_NAMES)
    assert_header_is_valid(artifact.header)
    if emit == "c":
        for compiler in ("gcc", "clang"):
            assert_source_is_clean(artifact.header, compiler, "-O2", "-c", *STRICT_C)
