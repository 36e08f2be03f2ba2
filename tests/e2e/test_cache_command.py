"""`kiln cache`: listing, pruning, clearing, verifying and backing up."""

import json
import stat

import pytest

from harness.daemon import run_sql
from harness.rpc import Rpc, chunks, matmul, start


def source(rpc, seed, columns=8):
    return rpc.compile(matmul(seed, 4, columns), emit="c")


def cache(kiln, *words, status=0):
    return json.loads(kiln("cache", *words, "--json", status=status).stdout)


def artifacts(kiln):
    return [entry["key"] for entry in cache(kiln, "list", "--kind", "artifact")["entries"]]


def test_list_prune_and_clear(start_daemon, connect):
    daemon = start_daemon()
    keys = [source(Rpc(daemon), seed).artifact.key.hex() for seed in range(4)]
    daemon.stop()
    aged = f"UPDATE entries SET used = used - 3 * 86400e6 WHERE key = x'{keys[2]}'"
    run_sql(daemon.database, aged)
    daemon = start_daemon(folder=daemon.folder)
    kiln, rpc = connect(daemon), Rpc(daemon)
    entries = cache(kiln, "list")["entries"]
    assert sum(entry["bytes"] for entry in entries) == rpc.stats()["cache_bytes"]
    assert artifacts(kiln) == keys
    assert keys[0] in kiln("cache", "list").stdout
    assert cache(kiln, "verify")["entries"] == len(entries) == 8

    assert cache(kiln, "prune")["entries"] == 0
    assert cache(kiln, "prune", "--older-than", "4d")["entries"] == 0
    assert kiln("cache", "prune", "--older-than", "2d").stdout.startswith("removed 1 entry")
    assert source(rpc, 0).cache == "HIT"
    room = sum(entry["bytes"] for entry in entries if entry["key"] in (keys[0], keys[3]))
    cache(kiln, "prune", "--kind", "artifact", "--size", room)
    assert artifacts(kiln) == [keys[0], keys[3]]

    assert rpc.compile(matmul()).artifact.kernels_compiled > 0
    cache(kiln, "clear", "--kind", "artifact")
    rebuilt = rpc.compile(matmul())
    assert (rebuilt.cache, rebuilt.artifact.kernels_compiled) == ("MISS", 0)
    cache(kiln, "clear")
    assert (cache(kiln, "list")["entries"], rpc.stats()["cache_bytes"]) == ([], 0)


@pytest.mark.parametrize(
    ("words", "status", "expected"),
    [
        ("polish", 2, "list, verify"),
        ("backup", 2, "FILE is missing"),
        ("clear --older-than 30d", 2, "only for kiln cache prune"),
        ("prune --older-than soon", 2, "30d"),
        ("clear --kind artifacts", 1, "artifact, kernel"),
        ("clear --namespace a/b", 1, "namespace"),
    ],
)
def test_a_mistaken_command_is_explained(kiln, words, status, expected):
    assert expected in kiln("cache", *words.split(), status=status).stderr


def test_a_backup_stands_in_for_the_database(start_daemon, connect, tmp_path):
    daemon = start_daemon()
    kiln, rpc = connect(daemon), Rpc(daemon)
    sizes = [8, 40_000]
    expected = [source(rpc, 0, columns).files for columns in sizes]
    for seed in range(300):  # more than a page of the listing
        rpc.send_all(start({"role": "MODEL"}), *chunks(matmul(seed + 1)), method="Hash")
    backup = tmp_path / "restored/cache/cache.db"
    assert cache(kiln, "backup", backup)["entries"] == 304
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert not daemon.scratch_folders

    restored = start_daemon(folder=tmp_path / "restored")
    assert cache(connect(restored), "list") == cache(kiln, "list")
    answers = [source(Rpc(restored), 0, columns) for columns in sizes]
    assert [(each.cache, each.files) for each in answers] == [("HIT", each) for each in expected]


def test_verify_drops_damaged_entries_and_a_backup_leaves_them_out(start_daemon, connect, tmp_path):
    daemon = start_daemon()
    keys = [source(Rpc(daemon), seed).artifact.key.hex() for seed in range(3)]
    daemon.stop()
    for key, action, status in ((keys[0], ["verify"], 4), (keys[1], ["backup", "copy.db"], 0)):
        entry = f"(SELECT id FROM entries WHERE key = x'{key}')"
        damage = f"UPDATE chunks SET data = zeroblob(length(data)) WHERE entry = {entry}"
        run_sql(daemon.database, damage)
        with start_daemon(folder=daemon.folder) as restarted:
            kiln = connect(restarted)
            assert cache(kiln, *action, status=status)["damaged_entries"] == 1
            assert cache(kiln, "verify")["damaged_entries"] == 0
    stored = run_sql(tmp_path / "copy.db", "SELECT lower(hex(key)) FROM entries WHERE kind = 0")
    assert stored == [(keys[2],)]
