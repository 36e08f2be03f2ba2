"""Who may do what: tokens, rights, namespaces, TLS and client certificates."""

import hashlib
import json
import shutil
import signal

import pytest
from google.protobuf import descriptor_pb2

from harness.build import SOURCE_ROOT, TIMEOUT, execute
from harness.certificates import make_identity
from harness.daemon import run_kilnd
from harness.rpc import Code, Rpc, chunks, describe, grpc, matmul, message, start

RIGHTS = ["none", "read", "compile", "admin", "operate"]
CALLERS = {
    "a-read": ("a", "read"),
    "a-compile": ("a", "compile"),
    "a-admin": ("a", "admin"),
    "b-admin": ("b", "admin"),
    "a-operate": ("*", "admin"),
}

# The least right that each method needs to do its work. Any other must need `compile`.
NEEDS = {
    "Health.Check": "none",
    "Health.Watch": "none",
    "ServerReflection.ServerReflectionInfo": "read",
    "Compiler.Stats": "read",
    "Compiler.Targets": "read",
    "Compiler.Stop": "operate",
    "Cache.List": "read",
    "Cache.Verify": "admin",
    "Cache.Prune": "admin",
    "Cache.Clear": "admin",
    "Cache.Backup": "admin",
}


def token(name):
    return f"secret-of-{name}-0123456789"


@pytest.fixture
def tokens(tmp_path):
    lines = [f"{name} {' '.join(rest)} token:{token(name)}\n" for name, rest in CALLERS.items()]
    (tmp_path / "tokens").write_text("".join(lines))
    return tmp_path / "tokens"


@pytest.fixture
def guarded(start_daemon, tokens):
    return start_daemon("--tokens", tokens, "--log-level", "debug")


def reflected_methods(rpc):
    """Return each method's full name and request type, as the daemon itself lists them."""
    reflect = rpc.method("grpc.reflection.v1.ServerReflection.ServerReflectionInfo")

    def ask(**question):
        asked = message("grpc.reflection.v1.ServerReflectionRequest", **question)
        return next(reflect(iter([asked]), timeout=TIMEOUT))

    methods = {}
    for listed in ask(list_services="*").list_services_response.service:
        files = ask(file_containing_symbol=listed.name).file_descriptor_response
        file = descriptor_pb2.FileDescriptorProto.FromString(files.file_descriptor_proto[0])
        for service in file.service:
            for method in service.method:
                methods[f"{file.package}.{service.name}.{method.name}"] = method.input_type[1:]
    protos = (SOURCE_ROOT / "proto").rglob("*.proto")
    assert len(methods) == sum(path.read_text().count("  rpc ") for path in protos)
    return methods


def call(rpc, name, *messages):
    """Call any method, and return its status and the bytes of its responses."""
    path = "/{}/{}".format(*name.rsplit(".", 1))
    sent = (each.SerializeToString() for each in messages)
    responses = rpc.channel.stream_stream(path)(sent, timeout=TIMEOUT, metadata=rpc.metadata)
    received = []
    try:
        for response in responses:
            received.append(response)
            if name.endswith("Watch"):
                return Code.OK, received
    except grpc.RpcError:
        pass
    return responses.code(), received


def test_no_method_exceeds_a_tokens_rights(guarded):
    methods = reflected_methods(Rpc(guarded, token("a-read")))
    callers = {right: Rpc(guarded, token(f"a-{right}")) for right in RIGHTS}
    for seed, name in enumerate(sorted(methods, key=lambda name: name.endswith("Stop"))):
        needed = NEEDS.get(".".join(name.split(".")[-2:]), "compile")
        sent = [message(methods[name])]
        if methods[name] == "kiln.v1.CompileRequest":
            model = matmul(seed)  # a new one, since a reader may have what is cached
            sent = [start(describe(model), emit="c"), *chunks(model)]
        if needed != "none":
            assert call(Rpc(guarded), name, *sent) == (Code.UNAUTHENTICATED, []), name
        for right, rpc in callers.items():
            code = call(rpc, name, *sent)[0]
            if RIGHTS.index(right) >= RIGHTS.index(needed):
                assert code not in (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED), (name, right)
            else:
                refusal = Code.UNAUTHENTICATED if right == "none" else Code.PERMISSION_DENIED
                assert code == refusal, (name, right)
    assert "secret-of" not in guarded.log


def test_no_method_shows_or_changes_another_namespace(start_daemon, tokens, gate):
    daemon = start_daemon("--tokens", tokens, "--cc", gate.compiler)
    owner, stranger = Rpc(daemon, token("a-admin")), Rpc(daemon, token("b-admin"))
    methods = reflected_methods(stranger)
    stored, running = matmul(1), matmul(2, columns=24)

    questions = [start(describe(model)) for model in (stored, running)]

    def look():
        """All that the stranger can learn, if it knows the models' digests."""
        views = {}
        for name, request in methods.items():
            if request == "kiln.v1.CompileRequest":
                views[name] = [call(stranger, name, each)[0] for each in questions]
            elif not name.endswith("Stats"):
                views[name] = call(stranger, name, message(request))
        stats = stranger.method("kiln.v1.Compiler.Stats")(message("StatsRequest"))
        own = ("requests", "failures", "uptime_seconds")
        views["counters"] = [each for each in stats.counters if each.name not in own]
        return views, list(stats.jobs), {each.client for each in stats.recent_failures}

    before = look()
    files = owner.compile(stored).files
    assert owner.compile(b"junk").errors
    gate.close()
    exchange = owner.begin(running)
    owner.wait_for(compiles_running=1)
    assert look() == before
    for name, request in methods.items():
        if name.startswith("kiln.v1.Cache."):
            scope = {"namespace": "a"}
            sent = message(request, **({"scope": scope} if name.endswith("Prune") else scope))
            assert call(stranger, name, sent) == (Code.PERMISSION_DENIED, [])

    gate.open()
    assert exchange.finish().cache == "MISS"
    assert owner.compile(stored).cache == "HIT"
    theirs = stranger.compile(stored)
    assert (theirs.cache, theirs.artifact.kernels_reused, theirs.files) == ("MISS", 0, files)
    assert Rpc(daemon, token("a-operate")).stats()["cache_artifacts"] == 3


def test_a_reader_gets_hits_and_stores_nothing(guarded, connect):
    kiln = connect(guarded)
    (kiln.folder / "m.onnx").write_bytes(matmul())
    line = ("compile", "m.onnx", "-o", "out", "--emit", "c", "--json")
    reader, writer = ({"KILN_TOKEN": token(name) + "\n"} for name in ("a-read", "a-compile"))
    assert "KILN_TOKEN" in kiln(*line, status=1).stderr
    assert "only the right 'read'" in kiln(*line, env=reader, status=1).stderr
    assert kiln("cache", "list", env=reader).stdout == ""
    outcomes = [json.loads(kiln(*line, env=env).stdout)["cache"] for env in (writer, reader)]
    assert outcomes == ["miss", "hit"]
    answer = Rpc(guarded, token("a-read")).compile(matmul(), emit="c", dump=True)
    assert (answer.code, answer.all("dump")) == (Code.PERMISSION_DENIED, [])
    assert "two words" not in kiln("stats", env={"KILN_TOKEN": "two words"}, status=2).stderr


def status_of(rpc):
    return call(rpc, "kiln.v1.Compiler.Stats", message("StatsRequest"))[0]


def test_tokens_reload_and_a_faulty_file_changes_nothing(guarded, tokens):
    old, new = Rpc(guarded, token("a-read")), Rpc(guarded, token("new"))
    assert (status_of(old), status_of(new)) == (Code.OK, Code.UNAUTHENTICATED)
    digest = hashlib.sha256(token("new").encode()).hexdigest()
    tokens.write_text(f"\ufeff# rotated\r\n\r\n\tnew  a\tread sha256:{digest}  # in May\r\n")
    guarded.process.send_signal(signal.SIGHUP)
    guarded.wait_for_log("reloaded")
    assert (status_of(old), status_of(new)) == (Code.UNAUTHENTICATED, Code.OK)

    tokens.write_text(f"old a read token:{token('a-read')}\n{token('misplaced')}\n")
    guarded.process.send_signal(signal.SIGHUP)
    guarded.wait_for_log("keeping the old .*tokens:2: expected NAME")
    assert (status_of(old), status_of(new)) == (Code.UNAUTHENTICATED, Code.OK)
    assert "secret-of" not in guarded.log


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"x a write token:{token('x')}", "read, compile or admin"),
        (f"x * read token:{token('x')}", "only with the right admin"),
        (f"x a/b read token:{token('x')}", "letters, digits"),
        (f"x a read {token('x')}", "token:TOKEN"),
        ("x a read token:secret-of", "at least 16"),
        ("x a read sha256:abc", "64 hexadecimal"),
        (f"x a read sha256:{hashlib.sha256().hexdigest()}", "empty token"),
        (f"x b read token:{token('a-read')}", "same credential"),
    ],
)
def test_a_faulty_token_line_is_named_but_not_quoted(build, tokens, line, expected):
    tokens.write_text(tokens.read_text() + line)
    refusal = run_kilnd(build, tokens.parent, "--tokens", tokens, status=2)
    assert f"tokens:{len(CALLERS) + 1}: " in refusal
    assert expected in refusal
    assert "secret-of" not in refusal


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_listening_beyond_loopback_needs_a_guard_or_a_flag(build, tokens, address):
    def check(*flags, status=0):
        return run_kilnd(build, tokens.parent, "--check", *flags, listen=address, status=status)

    assert "--allow-unauthenticated" in check(status=2)
    assert check("--allow-unauthenticated") == ""
    assert "in clear" in check("--tokens", tokens)


@pytest.fixture
def authority(tmp_path):
    return make_identity(tmp_path, "authority")


@pytest.fixture
def start_secure(start_daemon, authority):
    def start_one(*flags):
        own = authority.issue("daemon")
        return start_daemon("--tls-cert", own.certificate, "--tls-key", own.key, *flags)

    return start_one


def secure_rpc(daemon, authority, client=None, bearer=None):
    files = (authority.certificate, *((client.key, client.certificate) if client else ()))
    return Rpc(daemon, bearer, grpc.ssl_channel_credentials(*(each.read_bytes() for each in files)))


def secure_env(daemon, authority, client=None):
    env = {"KILN_SERVER": f"grpcs://{daemon.address}", "KILN_TLS_CA": str(authority.certificate)}
    if client:
        env |= {"KILN_TLS_CERT": str(client.certificate), "KILN_TLS_KEY": str(client.key)}
    return env


def test_grpcio_and_kiln_move_megabytes_over_tls(start_secure, authority, tokens, connect):
    daemon = start_secure("--tokens", tokens)
    kiln, model = connect(daemon), matmul(0, 512, 1536)
    (kiln.folder / "m.onnx").write_bytes(model)
    env = secure_env(daemon, authority) | {"KILN_TOKEN": token("a-operate")}
    kiln("compile", "m.onnx", "-o", "m.so", "--target", "x86-64", env=env)
    rpc = secure_rpc(daemon, authority, bearer=token("a-operate"))
    answer = rpc.compile(model, target="x86-64")
    assert (answer.cache, answer.files["model.so"]) == ("HIT", (kiln.folder / "m.so").read_bytes())
    rpc.channel.close()
    kiln("stop", env=env)
    assert daemon.process.wait(TIMEOUT) == 0


def test_grpcurl_connects_over_mutual_tls(start_secure, authority, tokens, grpcurl):
    daemon = start_secure("--tokens", tokens, "--tls-client-ca", authority.certificate)
    own = authority.issue("client")
    tls = ("-cacert", authority.certificate, "-cert", own.certificate, "-key", own.key)
    bearer = ("-expand-headers", "-H", "authorization: Bearer ${TOKEN}")
    line = (grpcurl, *tls, *bearer, daemon.address, "kiln.v1.Compiler/Stats")
    assert "cache_bytes" in execute(*line, env={"TOKEN": token("a-read")}).stdout


def test_kiln_explains_each_mismatch_of_tls(start_secure, authority, daemon, connect, tmp_path):
    secure = start_secure()
    kiln, env = connect(secure), secure_env(secure, authority)
    faults = {
        "grpcs://HOST:PORT": {},
        "cannot trust": env | {"KILN_TLS_CA": str(make_identity(tmp_path, "other").certificate)},
        "hostname mismatch": env
        | {"KILN_SERVER": env["KILN_SERVER"].replace("127.0.0.1", "localhost")},
        "leave out grpcs://|no gRPC answer": secure_env(daemon, authority),
    }
    for expected, settings in faults.items():
        complaint = kiln("stats", env=settings, status=3).stderr
        assert any(each in complaint for each in expected.split("|")), complaint
    assert "absent" in kiln("stats", env=env | {"KILN_TLS_CA": "absent"}, status=2).stderr


def test_a_client_certificate_is_required_and_names_the_caller(
    start_secure, authority, tokens, connect, tmp_path
):
    tokens.write_text("builder a compile certificate:build farm\n")
    daemon = start_secure("--tokens", tokens, "--tls-client-ca", authority.certificate)
    kiln, known = connect(daemon), authority.issue("build farm")
    (tmp_path / "forged").mkdir()
    forged = make_identity(tmp_path / "forged", "authority").issue("build farm")
    assert secure_rpc(daemon, authority, known).compile(matmul(), emit="c").files
    assert " a " in kiln("cache", "list", env=secure_env(daemon, authority, known)).stdout
    unlisted = secure_env(daemon, authority, authority.issue("build"))
    assert "no rights" in kiln("stats", env=unlisted, status=1).stderr
    for client, advice in ((None, "set KILN_TLS_CERT"), (forged, "--tls-client-ca")):
        assert status_of(secure_rpc(daemon, authority, client)) == Code.UNAVAILABLE
        refusal = kiln("stats", env=secure_env(daemon, authority, client), status=3)
        assert advice in refusal.stderr


def test_a_faulty_certificate_or_key_is_named_with_the_cause(start_secure, authority, connect):
    daemon, own = start_secure(), authority.issue("client")
    kiln, locked = connect(daemon), own.key.with_name("locked.key")
    execute("openssl", "pkey", "-in", own.key, "-aes128", "-passout", "pass:secret", "-out", locked)
    faults = [
        (own.key, own.key, "client.key' for TLS: it holds no PEM certificate"),
        (own.certificate, "", "client.pem' for TLS: it holds no PEM private key"),
        (own.certificate, "absent", "absent' for TLS: No such file"),
        (own.certificate, locked, "locked.key' for TLS: the key has a passphrase"),
        (
            own.certificate,
            authority.key,
            "authority.key' for TLS: the key is not the certificate's",
        ),
    ]
    for certificate, key, expected in faults:
        files = {"KILN_TLS_CERT": str(certificate), "KILN_TLS_KEY": str(key)}
        assert expected in kiln("stats", env=secure_env(daemon, authority) | files, status=2).stderr


def test_certificates_reload_under_open_connections(start_secure, authority, tmp_path):
    daemon = start_secure()
    kept = secure_rpc(daemon, authority)
    assert status_of(kept) == Code.OK
    successor = make_identity(tmp_path, "successor")
    renewed = successor.issue("renewed")
    shutil.copy(renewed.certificate, tmp_path / "daemon.pem")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("keeping the old .*daemon.key")
    assert status_of(secure_rpc(daemon, authority)) == Code.OK

    shutil.copy(renewed.key, tmp_path / "daemon.key")
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for_log("reloaded")
    clients = (kept, secure_rpc(daemon, successor), secure_rpc(daemon, authority))
    assert [status_of(each) for each in clients] == [Code.OK, Code.OK, Code.UNAVAILABLE]
