"""The cache through the daemon: its cap, its order of eviction, its file and damaged entries."""

import contextlib
import resource
import sqlite3

import pytest

from harness.build import wait_until
from harness.daemon import SCHEMA, run_kilnd, run_sql
from harness.http2 import MAX_WINDOW, Http2, framed, unframed
from harness.rpc import Answer, Code, Rpc, describe, matmul, message, start

MIB = 1 << 20
ARTIFACT = 0  # in the column `kind`


def model_of(mebibytes, seed=0):
    return matmul(seed, rows=512, columns=512 * mebibytes)


def is_cached(rpc, model):
    """Ask without uploading, which stores nothing. A hit counts as a use."""
    return rpc.send_all(start(describe(model))).code == Code.OK


def folder_size(daemon):
    return sum(path.stat().st_size for path in daemon.cache_dir.glob("cache.db*"))


def test_the_least_recently_used_goes_first_even_across_a_restart(start_daemon):
    daemon = start_daemon("--cache-size", "3800K")
    rpc = Rpc(daemon)
    models = [model_of(1, seed) for seed in range(4)]
    for model in (*models[:3], models[0]):
        rpc.compile(model)
    assert rpc.stats()["evictions"] == 0
    daemon.stop()

    rpc = Rpc(start_daemon("--cache-size", "3800K", folder=daemon.folder))
    rpc.compile(models[3])
    assert [is_cached(rpc, model) for model in models] == [True, False, True, True]
    stats = rpc.stats()
    assert stats["cache_artifacts"] == 3
    assert 3 * MIB < stats["cache_bytes"] <= stats["cache_limit_bytes"]


def test_a_lower_cap_evicts_every_kind_and_shrinks_the_file(start_daemon):
    daemon = start_daemon()
    for seed in range(3):
        Rpc(daemon).compile(model_of(3, seed))
    daemon.stop()
    assert folder_size(daemon) > 9 * MIB

    smaller = start_daemon("--cache-size", "0", folder=daemon.folder)
    stats = Rpc(smaller).stats()
    assert [stats[f"cache_{name}"] for name in ("artifacts", "kernels", "graph_hashes")] == [0] * 3
    assert stats["cache_bytes"] == 0
    assert folder_size(smaller) < MIB


def test_the_file_shrinks_under_a_running_daemon(start_daemon):
    daemon = start_daemon("--cache-size", "9M")
    Rpc(daemon).compile(model_of(8))
    Rpc(daemon).compile(model_of(2))
    wait_until(lambda: folder_size(daemon) < 4 * MIB)


def test_an_artifact_over_the_cap_is_delivered_and_evicts_nothing(start_daemon, daemon):
    rpc = Rpc(start_daemon("--cache-size", "1M"))
    rpc.compile(matmul())
    expected = Rpc(daemon).compile(model_of(3)).files
    for _ in range(2):
        answer = rpc.compile(model_of(3))
        assert (answer.cache, answer.files) == ("MISS", expected)
    assert rpc.stats()["evictions"] == 0
    assert is_cached(rpc, matmul())


def test_an_entry_in_mid_download_is_not_evicted(start_daemon):
    daemon = start_daemon("--cache-size", "9M")
    rpc = Rpc(daemon)
    expected = rpc.compile(model_of(8)).files
    with Http2(daemon, window=0) as slow:
        stream = slow.open("/kiln.v1.Compiler/Compile")
        slow.write(stream, framed(start(describe(model_of(8))).SerializeToString()), end=True)
        rpc.wait_for(hits=1)
        for seed in (1, 2):
            assert rpc.compile(model_of(4, seed)).files
        slow.grant(stream, MAX_WINDOW)
        headers, data = slow.response(stream)
    assert headers["grpc-status"] == "0"
    received = [message("CompileResponse").FromString(each) for each in unframed(data)]
    assert Answer(received, Code.OK).files == expected
    wait_until(lambda: rpc.stats()["cache_bytes"] <= 9 * MIB)


def test_what_was_acknowledged_survives_a_crash(start_daemon):
    daemon = start_daemon()
    expected = Rpc(daemon).compile(model_of(2)).files
    daemon.kill()
    answer = Rpc(start_daemon(folder=daemon.folder)).compile(model_of(2))
    assert (answer.cache, answer.files, answer.all("upload")) == ("HIT", expected, [])


OF_ARTIFACT = f"entry IN (SELECT id FROM entries WHERE kind = {ARTIFACT})"
ZEROED = "UPDATE chunks SET data = zeroblob(length(data))"
DAMAGE = {
    "first chunk": f"{ZEROED} WHERE position = 0 AND {OF_ARTIFACT}",
    "missing chunks": f"DELETE FROM chunks WHERE {OF_ARTIFACT}",
    "manifest": f"UPDATE entries SET record = substr(record, 2) WHERE kind = {ARTIFACT}",
    "size": f"UPDATE entries SET size = -1 WHERE kind = {ARTIFACT}",
    "half written": f"UPDATE entries SET published = 0 WHERE kind = {ARTIFACT}",
    "kernels too": ZEROED,
    "every record": "UPDATE entries SET record = zeroblob(32)",
    "other namespace": "UPDATE entries SET namespace = 'other'",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(start_daemon, damage):
    daemon = start_daemon()
    expected = Rpc(daemon).compile(matmul()).files
    daemon.stop()
    run_sql(daemon.database, DAMAGE[damage])
    rpc = Rpc(start_daemon(folder=daemon.folder))
    for outcome in ("MISS", "HIT"):
        answer = rpc.compile(matmul())
        assert (answer.cache, answer.files) == (outcome, expected)


def test_damage_found_in_mid_download_fails_once(start_daemon):
    daemon = start_daemon()
    expected = Rpc(daemon).compile(model_of(3)).files
    daemon.stop()
    run_sql(daemon.database, f"{ZEROED} WHERE position = 2")
    rpc = Rpc(start_daemon(folder=daemon.folder))
    answer = rpc.compile(model_of(3))
    assert answer.code == Code.DATA_LOSS
    assert "damaged" in answer.errors
    assert rpc.compile(model_of(3)).files == expected


def test_kiln_starts_over_after_damage_in_mid_download(start_daemon, connect):
    daemon = start_daemon()
    model = daemon.folder / "model.onnx"
    model.write_bytes(model_of(3))
    expected = connect(daemon).compile(model).contents
    daemon.stop()
    run_sql(daemon.database, f"{ZEROED} WHERE position = 2")
    rebuilt = connect(start_daemon(folder=daemon.folder)).compile(model)
    assert (rebuilt.report["cache"], rebuilt.contents) == ("miss", expected)


# With the same tables, a version that is one flipped bit away would pass for damage.
LATER = next(n for n in range(SCHEMA, 256) if (n ^ SCHEMA).bit_count() > 1)
UNPARSABLE = (
    "PRAGMA writable_schema = ON;"
    "UPDATE sqlite_schema SET sql = sql || ' OF A LATER SQLITE' WHERE name = 'chunks'"
)


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (f"PRAGMA user_version = {LATER}", f"version {LATER}"),
        ("PRAGMA user_version = 999", "version 999"),
        (f"PRAGMA user_version = {SCHEMA + 2}; ALTER TABLE entries ADD x", f"version {SCHEMA + 2}"),
        (f"PRAGMA user_version = {SCHEMA + 1}; {UNPARSABLE}", "a later kiln wrote it"),
        (f"PRAGMA user_version = {SCHEMA + 2}; {UNPARSABLE}", "a later kiln wrote it"),
        ("PRAGMA user_version = -1; DROP TABLE chunks", "not a kiln cache"),
        ("PRAGMA application_id = 1; DROP TABLE chunks", "not a kiln cache"),
    ],
)
def test_an_unknown_database_is_refused_untouched(build, start_daemon, statement, expected):
    daemon = start_daemon()
    daemon.stop()
    with contextlib.closing(sqlite3.connect(daemon.database)) as database:
        database.executescript(statement)
    before = daemon.database.read_bytes()
    assert expected in run_kilnd(build, daemon.cache_dir, status=4)
    assert daemon.database.read_bytes() == before


def test_the_file_has_the_promised_format(start_daemon):
    daemon = start_daemon()
    daemon.stop()
    expected = {"page_size": 65536, "auto_vacuum": 2, "journal_mode": "wal", "user_version": SCHEMA}
    assert {name: run_sql(daemon.database, f"PRAGMA {name}")[0][0] for name in expected} == expected
    assert daemon.database.stat().st_mode & 0o777 == 0o600


def test_writes_that_fail_cost_the_cache_or_the_request_but_not_the_daemon(start_daemon):
    daemon = start_daemon()
    rpc = Rpc(daemon)

    def limit_files_to(size):
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files_to(5 * MIB // 2)
    for seed in range(4):
        assert rpc.compile(model_of(1, seed)).files
    assert "not storing" in daemon.log
    answer = rpc.compile(model_of(3))
    assert answer.code == Code.INTERNAL
    assert "can't write" in answer.errors

    limit_files_to(resource.RLIM_INFINITY)
    assert [rpc.compile(model_of(3)).cache for _ in range(2)] == ["MISS", "HIT"]
