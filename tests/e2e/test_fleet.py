"""A fleet behind real HAProxy, with SeaweedFS as its bucket, through mishaps."""

import shutil
import socket
import threading
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from harness.balancer import Balancer, forward
from harness.build import wait_until
from harness.daemon import fetch
from harness.fleet import Fleet, reserve_ports, taken_ports
from harness.models import dense
from harness.rpc import Rpc, matmul
from harness.toolchain import require

pytestmark = pytest.mark.heavy

WITHOUT_STORE = ("node1", "node2", "node3", "balancer")


@pytest.fixture
def fleet(build, tmp_path):
    require("haproxy", "weed", "curl")
    with reserve_ports() as port:
        made = Fleet(build, tmp_path / "fleet", port)
        yield made
        made.kill()


def configure(fleet, *lines):
    fleet.folder.mkdir()
    (fleet.folder / "kilnd.conf").write_text("".join(line + "\n" for line in lines))


def test_each_model_compiles_once_and_a_new_node_gets_it_from_the_bucket(fleet, connect):
    fleet.start()
    kiln = connect(fleet)
    models = [dense(seed=seed) for seed in range(8)] + [dense(1, 1024, 2048)]
    with ThreadPoolExecutor(6) as pool:
        artifacts = list(pool.map(kiln.compile, [model for model in models for _ in range(3)]))
    assert [each.report["cache"] for each in artifacts].count("miss") == len(models)
    assert fleet.total("compiles_total") == fleet.total("cache_artifacts") == len(models)
    assert fleet.total("shared_hits_total") == 0  # so equal requests met on one node
    assert all(node.measure("compiles_total") for node in fleet.nodes)
    wait_until(lambda: fleet.total("shared_writes_pending") == 0)
    assert fleet.total("shared_writes_dropped_total") == 0
    with pytest.raises(urllib.error.HTTPError, match="403"):
        fetch(fleet.store_port, "/kiln/ready")

    new = fleet.nodes[0]
    fleet("stop", new.name)
    shutil.rmtree(new.folder)
    fleet.start(new.name)
    for model, first in zip(models, artifacts[::3], strict=True):
        again = connect(new).verify(model)
        assert (again.report["cache"], again.report["uploaded_bytes"]) == ("shared", 0)
        assert again.contents == first.contents
    assert new.measure("compiles_total") == 0

    fleet("stop")
    assert taken_ports(fleet.port) == []


@contextmanager
def builds_going_on(kiln, built):
    """Two builders, who each ask for a new model and an old one in turn. Yields a wait for more."""
    enough = threading.Event()

    def build(first_seed):
        for step in range(6000):
            seed = first_seed + (step if step % 2 else step % 20)
            built.append((seed, kiln.compile(dense(seed=seed), emit="c")))
            if enough.wait(0.1):
                return

    def await_builds():
        count = len(built) + 12
        wait_until(lambda: len(built) >= count or any(each.done() for each in builders))

    with ThreadPoolExecutor() as pool:
        builders = [pool.submit(build, first_seed) for first_seed in (10_000, 20_000)]
        try:
            yield await_builds
        finally:
            enough.set()
        for each in builders:
            each.result()


@contextmanager
def compile_held_up(fleet, kiln, gate, columns):
    """Yields the node that is compiling, and asserts that the right artifact arrives after all."""

    def find_node():
        jobs = {node: Rpc(node.address).stats()["compiles_running"] for node in fleet.nodes}
        busy = [node for node, count in jobs.items() if count]
        return busy[0] if len(busy) == 1 else None  # the builders' compiles come and go

    gate.close()
    with ThreadPoolExecutor() as pool:
        compiling = pool.submit(kiln.verify, dense(columns=columns))
        try:
            wait_until(gate.held)
            while not (node := find_node()):
                assert not compiling.done()
            yield node
        finally:
            gate.open()
        compiling.result()


def test_no_build_fails_when_nodes_and_the_store_come_and_go(fleet, connect, gate, kiln):
    shared = "shared-cache = s3://kiln/cache"
    configure(fleet, shared, "drain-delay = 3s", "workers = 8", f"cc = {gate.compiler}")
    fleet.start()
    farm, built = connect(fleet), []
    with builds_going_on(farm, built) as await_builds:
        with compile_held_up(fleet, farm, gate, columns=16) as node:
            fleet("kill", node.name)
            await_builds()
        fleet.start(node.name)

        with ThreadPoolExecutor() as pool, compile_held_up(fleet, farm, gate, columns=32) as node:
            stopping = pool.submit(fleet, "stop", node.name)
            wait_until(lambda: "stopping:" in node.log)
            await_builds()
        stopping.result()
        assert "kernels_compiled=1" in node.log.partition("stopping:")[2]  # it finished there
        fleet.start(node.name)

        for node in fleet.nodes:
            fleet("stop", node.name)
            fleet.start(node.name)

        fleet("kill", "store")
        await_builds()
        wait_until(lambda: fleet.total("shared_errors_total"))
        farm.verify(dense(columns=48))
        written = fleet.total("shared_writes_total")
        fleet.start("store")
        wait_until(lambda: fleet.total("shared_writes_total") > written)

    expected = {seed: kiln.compile(dense(seed=seed), emit="c").contents for seed in dict(built)}
    assert [seed for seed, artifact in built if artifact.contents != expected[seed]] == []


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_node_killed_in_mid_transfer_fails_no_build(fleet, connect, direction):
    configure(fleet)
    fleet.start(*WITHOUT_STORE)

    def kill_the_node():
        fleet("kill", fleet.node_with("requests_total").name)

    # The model is larger than all the buffers on its way.
    cut = forward(fleet, then=kill_the_node, **{direction: 1_500_000})
    with Balancer(cut, *[forward(fleet)] * 9) as wire:
        connect(wire).verify(dense(1, 2048, 4096))
    assert wire.connections > 1


def test_the_balancer_passes_on_answers_and_hangups_but_not_stop(fleet, connect, gate):
    configure(fleet, f"cc = {gate.compiler}")
    fleet.start(*WITHOUT_STORE)
    kiln, rpc = connect(fleet), Rpc(fleet.address)
    for _ in range(10):
        assert len(rpc.compile(matmul(), emit="c").files) == 3
        assert rpc.compile(b"junk").code == grpc.StatusCode.INVALID_ARGUMENT
    for line in ("stop", "cache clear"):
        assert "name one node" in kiln(*line.split(), status=1).stderr

    gate.close()
    with kiln.spawn("compile", kiln.save(dense()), "-o", "a.so") as client:
        wait_until(gate.held)
        client.kill()
    gate.wait_for_held(0)
    assert fleet.total("cancellations_total") == 1


def test_a_start_that_fails_leaves_nothing_running(fleet):
    with socket.create_server(("127.0.0.1", fleet.port + 3)):
        assert "node3 did not start" in fleet("start", status=1)
    assert taken_ports(fleet.port) == []
