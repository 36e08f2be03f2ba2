"""The protocol as clients that nobody here wrote see it: grpcio and grpcurl."""

import base64
import importlib
import json
import subprocess
import sys

import pytest

from harness.build import TIMEOUT, execute
from harness.models import dense, random_inputs
from harness.rpc import CHUNK_SIZE, Code, Rpc, chunks, describe, grpc, matmul, message, start

SERVICES = {
    "kiln.v1.Compiler",
    "kiln.v1.Cache",
    "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
}


@pytest.fixture
def rpc(daemon):
    return Rpc(daemon)


@pytest.fixture
def fresh(start_daemon):
    return Rpc(start_daemon())


def assert_computes(kiln, library, model):
    path = kiln.folder / "received.so"
    path.write_bytes(library)
    inputs = random_inputs(model)
    kiln.check(path, model, inputs)


def test_stubs_from_the_installed_files_compile_a_model(prefix, daemon, kiln, monkeypatch):
    root = prefix / "share/kiln/proto"
    outputs = (f"--python_out={kiln.folder}", f"--grpc_python_out={kiln.folder}")
    execute(
        sys.executable, "-m", "grpc_tools.protoc", f"-I{root}", *outputs, *root.rglob("*.proto")
    )
    monkeypatch.syspath_prepend(kiln.folder)
    importlib.reload(importlib.import_module("kiln"))  # it finds the stubs as it is imported
    types = importlib.import_module("kiln.v1.kiln_pb2")
    stub = importlib.import_module("kiln.v1.kiln_pb2_grpc").CompilerStub(Rpc(daemon).channel)

    contents = dense().SerializeToString()
    requests = [
        types.CompileRequest(start={"files": [describe(contents)]}),
        types.CompileRequest(chunk={"data": contents}),
    ]
    responses = list(stub.Compile(iter(requests), timeout=TIMEOUT))
    (artifact,) = [each.artifact for each in responses if each.HasField("artifact")]
    assert [file.role for file in artifact.files] == [types.File.SHARED_OBJECT, types.File.HEADER]
    assert_computes(kiln, b"".join(r.chunk.data for r in responses if r.chunk.file == 0), dense())


def test_grpcurl_compiles_a_model_through_reflection(grpcurl, start_daemon, connect):
    daemon = start_daemon()
    assert set(execute(grpcurl, "-plaintext", daemon.address, "list").stdout.split()) == SERVICES
    data = base64.b64encode(dense().SerializeToString()).decode()
    requests = [{"start": {"files": [{"role": "MODEL"}]}}, {"chunk": {"data": data}}]
    for expected in ("MISS", "HIT"):
        output = subprocess.run(
            [grpcurl, "-plaintext", "-d", "@", daemon.address, "kiln.v1.Compiler/Compile"],
            input="\n".join(map(json.dumps, requests)),
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            check=True,
        ).stdout
        responses = json.loads("[" + output.replace("}\n{", "},{") + "]")
        assert [r["artifact"]["cache"] for r in responses if "artifact" in r] == [expected]
        parts = [r["chunk"]["data"] for r in responses if "chunk" in r and "file" not in r["chunk"]]
        assert_computes(connect(daemon), b"".join(map(base64.b64decode, parts)), dense())


def test_a_miss_asks_for_the_model_and_a_hit_does_not(fresh):
    miss, hit = fresh.compile(matmul()), fresh.compile(matmul())
    assert (miss.cache, hit.cache) == ("MISS", "HIT")
    assert [list(upload.files) for upload in miss.all("upload")] == [[0]]
    assert miss.all("progress")
    assert not hit.all("upload")
    assert list(hit.files) == ["model.so", "model.h"]
    assert hit.files == miss.files
    assert hit.artifact.weight_bytes == miss.artifact.weight_bytes > 0
    assert (hit.artifact.kernels_compiled, hit.artifact.kernels_reused) == (0, 0)


@pytest.mark.parametrize(
    ("emit", "expected"),
    [
        ("so", {"net.so": "SHARED_OBJECT", "net.h": "HEADER"}),
        ("a", {"net.a": "ARCHIVE", "net.h": "HEADER"}),
        ("c", {"net.h": "HEADER", "net.c": "SOURCE", "net_weights.c": "SOURCE"}),
    ],
)
def test_each_form_has_its_files(rpc, emit, expected):
    answer = rpc.compile(matmul(), emit=emit, name="net")
    assert {file.name: file.Role.Name(file.role) for file in answer.artifact.files} == expected
    assert list(answer.files) == list(expected)


def test_large_files_travel_in_chunks_even_unasked_and_racing_a_hit(fresh):
    model = matmul(rows=1024, columns=1536)
    requests = [start(describe(model)), *chunks(model, size=3 * CHUNK_SIZE)]
    miss = fresh.send_all(*requests)
    assert len(miss.files["model.so"]) > 6 * CHUNK_SIZE
    for _ in range(5):
        hit = fresh.send_all(*requests)
        assert (hit.cache, hit.files) == ("HIT", miss.files)
        assert max(len(chunk.data) for chunk in hit.all("chunk")) <= CHUNK_SIZE


def test_size_and_digest_may_be_left_out(fresh):
    model = matmul()
    key = fresh.send_all(start({"role": "MODEL"}), *chunks(model, size=7)).artifact.key
    sized = fresh.open(start({"role": "MODEL", "size": len(model)}), contents=[model]).finish()
    declared = fresh.compile(model)
    assert sized.artifact.key == declared.artifact.key == key
    assert not declared.all("upload")


def test_the_models_file_name_decides_nothing(rpc):
    rpc.compile(matmul())
    answer = rpc.open(start(describe(matmul(), name="../other.onnx"))).finish()
    assert answer.cache == "HIT"


def test_held_files_are_not_sent(rpc):
    binary, header = (file.digest for file in rpc.compile(matmul()).artifact.files)
    assert list(rpc.compile(matmul(), held=[binary]).files) == ["model.h"]
    assert list(rpc.compile(matmul(), held=[header]).files) == ["model.so"]
    assert not rpc.compile(matmul(), held=[header, binary]).files


def test_a_dump_compiles_again(fresh):
    plain, dumped = fresh.compile(matmul()), fresh.compile(matmul(), dump=True)
    assert not plain.all("dump")
    assert any(dump.stage and dump.text for dump in dumped.all("dump"))
    assert (dumped.cache, dumped.files) == ("MISS", plain.files)
    assert fresh.stats()["cache_artifacts"] == 1


def test_hash_compiles_nothing_and_remembers(fresh):
    model = matmul()
    first, second = (
        fresh.open(start(describe(model)), contents=[model], method="Hash").finish()
        for _ in range(2)
    )
    assert first.all("upload")
    assert not second.all("upload")
    assert fresh.stats()["compiles"] == 0
    expected = [fresh.compile(model).artifact.graph_hash]
    assert first.all("graph_hash") == second.all("graph_hash") == expected


JUNK = b"these bytes are in no cache"
BAD_REQUESTS = {
    "nothing": (lambda: [], "before its 'start'"),
    "chunk first": (lambda: chunks(JUNK), "one 'start'"),
    "two starts": (lambda: [start(describe(JUNK))] * 2, "one 'start'"),
    "no model": (lambda: [start()], "role MODEL"),
    "two models": (lambda: [start(describe(JUNK), describe(b"x"))], "more than one"),
    "output role": (lambda: [start(describe(JUNK, "HEADER"))], "role 18"),
    "short digest": (lambda: [start({"role": "MODEL", "digest": b"ab"})], "2 bytes"),
    "short held digest": (lambda: [start(describe(JUNK), held=[b"ab"])], "2 bytes"),
    "null in a value": (lambda: [start(describe(JUNK), name="a\0b")], "null character"),
    "unknown option": (lambda: [start(describe(JUNK), colour="red")], "colour"),
    "unknown file": (lambda: [start(describe(JUNK)), *chunks(JUNK, file=1)], "file 1"),
    "too much": (lambda: [start(describe(JUNK)), *chunks(JUNK * 2)], "more than the 27 bytes"),
    "too little": (lambda: [start(describe(JUNK)), *chunks(JUNK[:5])], "after 5 of its 27"),
    "other bytes": (lambda: [start(describe(JUNK)), *chunks(JUNK.upper())], "match its digest"),
    "not ONNX": (lambda: [start(describe(JUNK)), *chunks(JUNK)], "ONNX"),
    "not protobuf": (lambda: [b"\xff\xff\xff"], "malformed"),
    "number for a list": (lambda: [b"\x0a\x02\x08\x01"], "malformed"),
    "name not UTF-8": (lambda: [b"\x0a\x07\x0a\x05\x08\x02\x12\x01\xff"], "not UTF-8"),
}


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_a_bad_request_is_refused_with_its_cause(rpc, case):
    requests, cause = BAD_REQUESTS[case]
    answer = rpc.send_all(*requests())
    assert answer.code == Code.INVALID_ARGUMENT
    assert cause in answer.errors
    assert answer.details == answer.errors.splitlines()[0]


def test_a_false_digest_poisons_nothing(fresh):
    honest, other = matmul(1), matmul(2)
    assert fresh.send_all(start(describe(honest)), *chunks(other)).code == Code.INVALID_ARGUMENT
    assert fresh.compile(honest).all("upload")


def test_a_long_message_is_cut_in_the_status_only(rpc):
    file = describe(JUNK, "EXTERNAL_DATA", "é%" * 600)
    answer = rpc.send_all(start(describe(JUNK), file, file))
    assert file["name"] in answer.errors
    assert 100 < len(answer.details) < 256
    assert answer.errors.startswith(answer.details)


def test_limits_are_named(rpc):
    huge = rpc.open(start({**describe(JUNK), "size": 1 << 60})).finish()
    assert huge.code == Code.RESOURCE_EXHAUSTED
    assert "max-model-size" in huge.errors

    contents = bytes(4 * CHUNK_SIZE)
    large = rpc.send_all(start(describe(contents)), *chunks(contents, size=len(contents)))
    assert large.code == Code.RESOURCE_EXHAUSTED
    assert "4 MiB" in large.details

    options = {f"option{index}": "" for index in range(4097)}
    for crowded in start(*[{"role": "LIBRARY"}] * 65537), start(describe(JUNK), **options):
        assert "at most 65536 files and 4096 options" in rpc.send_all(crowded).errors


def test_targets(rpc):
    method = rpc.method("kiln.v1.Compiler.Targets")
    targets = method(message("TargetsRequest"), timeout=TIMEOUT).targets
    assert "generic" in {target.name for target in targets if target.description}


def test_health(rpc):
    def check(service):
        request = message("grpc.health.v1.HealthCheckRequest", service=service)
        return rpc.method("grpc.health.v1.Health.Check")(request, timeout=TIMEOUT)

    assert check("").status == check("kiln.v1.Compiler").status == check("").SERVING
    with pytest.raises(grpc.RpcError) as failure:
        check("other")
    assert failure.value.code() == Code.NOT_FOUND


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection(rpc, version):
    def ask(**fields):
        request = message(f"grpc.reflection.{version}.ServerReflectionRequest", **fields)
        method = rpc.method(f"grpc.reflection.{version}.ServerReflection.ServerReflectionInfo")
        (response,) = method(iter([request]), timeout=TIMEOUT)
        assert response.original_request == request
        return response

    services = ask(list_services="").list_services_response.service
    assert {service.name for service in services} == SERVICES
    for service in SERVICES:
        assert ask(file_containing_symbol=service).HasField("file_descriptor_response")

    file = ask(file_by_filename="kiln/v1/kiln.proto").file_descriptor_response
    assert b"CompileResponse" in file.file_descriptor_proto[0]
    for symbol in ("Compiler.Stop", "File.Role", "CompileResponse.Artifact.key"):
        assert ask(file_containing_symbol=f"kiln.v1.{symbol}").file_descriptor_response == file
    for symbol in ("", "kiln.v1", "kiln.v1.", "kiln.v1.Compile", "kiln.v1.File.key"):
        assert ask(file_containing_symbol=symbol).error_response.error_code == 5
    assert ask(file_by_filename="kiln/v1/kiln").error_response.error_code == 5
    extensions = ask(all_extension_numbers_of_type="kiln.v1.File").all_extension_numbers_response
    assert (extensions.base_type_name, extensions.extension_number) == ("kiln.v1.File", [])
