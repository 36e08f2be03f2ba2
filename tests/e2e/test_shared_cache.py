"""The shared cache: what daemons get from each other, and what a bad store can't do to them."""

import hashlib
import re
import socket
import struct

import pytest

from harness.build import SOURCE_ROOT, wait_until
from harness.certificates import make_identity
from harness.models import normal, parse
from harness.rpc import Code, Rpc, chunks, describe, matmul, start
from harness.stores import ScriptedStore, run_nginx

MODEL = matmul()
PATIENT = ("--shared-cache-timeout", "10m")


@pytest.fixture
def node(start_daemon, store):
    """Starts an empty daemon in front of the store."""
    return lambda *flags, url=None, env=None: start_daemon(
        "--shared-cache", url or f"{store.url}/kiln", *PATIENT, *flags, env=env
    )


def publish(daemon, model=MODEL, token=None, **options):
    """Compile, and stop the daemon, which finishes its writes."""
    answer = Rpc(daemon, token).compile(model, **options)
    assert answer.cache == "MISS"
    daemon.stop()
    return answer


def two_layers(seed):
    graph = "(float[2,600] x) => (float[2,8] y) { h = MatMul(x, a) t = Tanh(h) y = MatMul(t, b) }"
    return parse(graph, a=normal(600, 600, seed=seed) / 25, b=normal(600, 8, seed=seed))


def test_nginx_as_the_manual_configures_it(start_daemon, connect, tmp_path):
    manual = (SOURCE_ROOT / "docs/shared-cache.md").read_text()
    location = re.search(r"```nginx\n(.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "kiln.passwords").write_text("farm:{PLAIN}open sesame\n")
    secrets = {"KILN_SHARED_CACHE_USER": "farm", "KILN_SHARED_CACHE_PASSWORD": "open sesame"}
    with run_nginx(tmp_path, location.replace("/var/cache/nginx", "objects")) as url:
        first, second, third, stranger = (
            start_daemon("--shared-cache", f"{url}/kiln/", *PATIENT, env=env)
            for env in (secrets, secrets, secrets, {})
        )
        built = connect(first).verify(two_layers(0))
        first.stop()
        fetched = connect(second).verify(two_layers(0))
        assert (built.report["cache"], fetched.report["cache"]) == ("miss", "shared")
        assert (fetched.contents, fetched.report["uploaded_bytes"]) == (built.contents, 0)
        assert connect(second).compile(two_layers(0)).report["cache"] == "hit"
        assert connect(second).stats()["hit_rate"] == 1

        retrained = connect(third).verify(two_layers(1)).report
        assert (retrained["cache"], retrained["kernels_compiled"]) == ("miss", 0)
        assert retrained["kernels_reused"] == built.report["kernels_compiled"] > 0

        answer = Rpc(stranger).compile(MODEL, emit="c")
        assert answer.cache == "MISS"
        assert answer.warnings == [
            "going on without the shared cache: the store answered 401, and no credentials are set"
        ]
    assert "sesame" not in first.log + second.log + third.log


@pytest.mark.parametrize("emit", ["so", "a", "c"])
def test_another_node_gives_the_same_files(node, store, emit):
    built = publish(node(), emit=emit)
    written = store.paths("PUT")
    other = node()
    rpc = Rpc(other)
    fetched = rpc.compile(MODEL, emit=emit)
    assert (fetched.cache, fetched.files, fetched.all("upload")) == ("SHARED", built.files, [])
    assert {"shared_hits": 1, "hits": 0, "compiles": 0}.items() <= rpc.stats().items()
    other.stop()
    assert store.paths("PUT") == written
    assert "cache=shared" in other.log


def test_model_that_was_exported_anew_is_found_by_its_graph(node):
    graph = "(float[3] x) => (float[3] y) {{ {0} = Abs(x) y = Neg({0}) }}"
    built = publish(node(), parse(graph.format("t")).SerializeToString(), emit="c")
    again = parse(graph.format("renamed")).SerializeToString()
    fetched = Rpc(node()).compile(again, emit="c")
    assert (fetched.cache, fetched.files) == ("SHARED", built.files)
    unannounced = Rpc(node()).send_all(start({"role": "MODEL"}, emit="c"), *chunks(again))
    assert (unannounced.cache, unannounced.files) == ("SHARED", built.files)


def test_objects_have_the_documented_form(node, store):
    built = publish(node(), emit="c")
    stored = store.objects[f"/kiln/v1/artifact/ns-default/{built.artifact.key.hex()}"]
    magic, record_size, size = struct.unpack_from("<8sQQ", stored)
    contents = b"".join(built.files.values())
    assert (magic, size, stored[24 + record_size : -32]) == (b"kilnobj1", len(contents), contents)
    address = struct.pack("<Q7sQ", 7, b"default", 0) + built.artifact.key
    assert stored[-32:] == hashlib.sha256(address + stored[:-32]).digest()


def test_artifact_that_the_nodes_own_cache_cannot_hold(node):
    model = matmul(rows=1024, columns=1024)
    built = publish(node("--cache-size", "1M"), model)
    rpc = Rpc(node("--cache-size", "1M"))
    for _ in range(2):
        fetched = rpc.compile(model)
        assert (fetched.cache, fetched.files) == ("SHARED", built.files)


def test_namespaces_hold(node, store, tmp_path):
    teams = {"..": "compile", "b@c": "compile", "reader": "read"}
    lines = [f"{team} {team} {right} token:{team:x<16}\n" for team, right in teams.items()]
    (tmp_path / "tokens").write_text("".join(lines) + f"fork .. read token:{'fork':x<16}\n")
    flags = ("--tokens", tmp_path / "tokens")
    built = publish(node(*flags), token=f"{'..':x<16}", emit="c")
    assert all("/ns-../" in path for path in store.objects)
    # Not even a store that hands out one team's objects as another's gets them across.
    for path, stored in list(store.objects.items()):
        store.objects[path.replace("ns-..", "ns-reader")] = stored
        store.objects[path.replace("ns-..", "ns-b%40c")] = stored

    other = node(*flags)
    assert Rpc(other, f"{'reader':x<16}").compile(MODEL, emit="c").code == Code.PERMISSION_DENIED
    stranger = Rpc(other, f"{'b@c':x<16}").compile(MODEL, emit="c")
    assert (stranger.cache, len(stranger.all("upload"))) == ("MISS", 1)
    fork = Rpc(other, f"{'fork':x<16}").compile(MODEL, emit="c")
    assert (fork.cache, fork.files) == ("SHARED", built.files)


def test_read_only_node_writes_nothing(node, store):
    publish(node(), emit="c")
    written = store.paths("PUT")
    reader = node("--shared-cache-mode", "read-only")
    assert Rpc(reader).compile(MODEL, emit="c").cache == "SHARED"
    publish(reader, matmul(1))
    assert store.paths("PUT") == written


def hold(store, method, kind=""):
    """Keep such requests waiting until the store is released."""

    def intercept(request):
        if request.command == method and kind in request.path:
            store.released.wait()
        return False

    store.intercept = intercept


def test_equal_requests_share_a_fetch_and_hits_pass_it(node, store):
    built = publish(node(), emit="c")
    rpc = Rpc(node())
    assert rpc.compile(matmul(1), emit="c").cache == "MISS"
    assert rpc.send_all(start(describe(MODEL)), method="Hash").code == Code.OK
    hold(store, "GET")
    store.requests.clear()
    waiting = [
        rpc.open(start(describe(MODEL), emit="c")).read_until_stage("fetch") for _ in range(20)
    ]
    assert rpc.compile(matmul(1), emit="c").cache == "HIT"
    waiting.pop(0).call.cancel()
    rpc.wait_for(cancellations=1)
    store.released.set()
    for answer in (each.finish() for each in waiting):
        assert (answer.cache, answer.files) == ("SHARED", built.files)
    assert len(store.paths("GET")) == 1


def test_fetch_ends_with_its_last_request(node, store):
    hold(store, "GET")
    daemon = node()
    exchange = Rpc(daemon).open(start(describe(MODEL))).read_until_stage("fetch")
    wait_until(lambda: store.requests)
    exchange.call.cancel()
    daemon.stop()
    assert "can't read" not in daemon.log


def test_nobody_waits_for_a_write_but_a_daemon_that_stops(node, store):
    hold(store, "PUT")
    daemon = node()
    rpc = Rpc(daemon)
    assert rpc.compile(MODEL, emit="c").cache == "MISS"
    assert (rpc.stats()["shared_writes_pending"], store.objects) == (2, {})
    daemon.process.terminate()
    daemon.wait_for_log("stopping")
    store.released.set()
    daemon.stop()
    assert len(store.objects) == 2


def flip(stored, at):
    changed = bytearray(stored)
    changed[at] ^= 1
    return bytes(changed)


DAMAGE = {
    "magic": lambda stored: flip(stored, 0),
    "record-size": lambda stored: flip(stored, 8),
    "vast-size": lambda stored: flip(stored, 23),
    "middle": lambda stored: flip(stored, len(stored) // 2),
    "seal": lambda stored: flip(stored, -1),
    "short": lambda stored: stored[:-1],
    "long": lambda stored: stored + b"\0",
    "empty": lambda stored: b"",
    "page": lambda stored: b"<html>Please sign in to use this network.</html>",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_objects_cost_a_compile_which_mends_them(node, store, damage):
    built = publish(node())
    store.objects = {path: DAMAGE[damage](stored) for path, stored in store.objects.items()}
    rebuilt = publish(node())
    assert (rebuilt.files, rebuilt.artifact.kernels_reused) == (built.files, 0)
    assert len(rebuilt.warnings) == 1
    assert "damaged" in rebuilt.warnings[0]
    assert Rpc(node()).compile(MODEL).cache == "SHARED"


def hang(request):
    request.server.released.wait()


def hang_up(request):
    request.close_connection = True


def cut_short(request):
    request.reply(200, b"kilnobj1", **{"Content-Length": "1000"})
    hang_up(request)


def trickle(request):
    request.reply(200, b"kilnobj1" + struct.pack("<QQ", 0, 1 << 30), **{"Content-Length": "999999"})
    while not request.server.released.wait(0.05):
        request.wfile.write(b"x")


def deny(request):
    request.reply(403, b"<Error><Code>ExpiredToken</Code><Token-0>a secret</Token-0></Error>")


FAULTS = {
    "hang": (hang, "too slow"),
    "trickle": (trickle, "too slow"),
    "hang-up": (hang_up, "Empty reply"),
    "cut-short": (cut_short, "992 bytes"),
    "overload": (lambda request: request.reply(503), "answered 503"),
    "denial": (deny, "answered 403 ExpiredToken"),
    "no-bucket": (lambda request: request.reply(404, b"<Code>NoSuchBucket</Code>"), "NoSuchBucket"),
    "redirect": (lambda request: request.reply(307, Location="/elsewhere"), "answered 307"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_store_costs_a_compile(node, store, daemon, fault):
    misbehave, cause = FAULTS[fault]
    store.intercept = lambda request: misbehave(request) or True
    afflicted = node(*(("--shared-cache-timeout", "1") if cause == "too slow" else ()))
    rpc = Rpc(afflicted)
    answer = rpc.compile(MODEL, emit="c")
    assert (answer.cache, answer.files) == ("MISS", Rpc(daemon).compile(MODEL, emit="c").files)
    assert [cause in text for text in answer.warnings] == [True]
    assert rpc.stats()["shared_errors"] > 0
    afflicted.stop()
    assert cause in afflicted.log
    assert "secret" not in afflicted.log
    assert "/elsewhere" not in store.paths("GET") + store.paths("PUT")


def test_dead_store_fails_no_build(node, connect):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        daemon = node(url=f"http://127.0.0.1:{unheard.getsockname()[1]}")
        assert connect(daemon).verify(two_layers(0)).report["cache"] == "miss"
        assert Rpc(daemon).stats()["shared_offline"] == 1
        daemon.stop()


def test_node_recovers_with_its_store(node, store):
    store.intercept = lambda request: request.reply(503) or True
    rpc = Rpc(node())
    assert rpc.compile(MODEL, emit="c").cache == "MISS"
    wait_until(lambda: store.paths("PUT", "artifact"))
    store.intercept = lambda request: False
    rpc.wait_for(shared_writes=2, shared_writes_pending=0, shared_writes_dropped=0)
    assert Rpc(node()).compile(MODEL, emit="c").cache == "SHARED"

    def is_back():
        rpc.send_all(start(describe(b"an unknown model")), method="Hash")
        return not rpc.stats()["shared_offline"]

    wait_until(is_back)


def test_https_is_verified_and_carries_the_token(node, tmp_path):
    authority = make_identity(tmp_path, "authority")
    with ScriptedStore(authority.issue("store")) as secure:
        env = {"KILN_SHARED_CACHE_TOKEN": "t0ken"}
        doubtful = publish(node(url=secure.url, env=env), emit="c")
        assert "certificate" in doubtful.warnings[0]
        assert not secure.requests
        env["SSL_CERT_FILE"] = str(authority.certificate)
        assert publish(node(url=secure.url, env=env), emit="c").warnings == []
        assert {each.headers["authorization"] for each in secure.requests} == {"Bearer t0ken"}
