"""How the daemon runs the C toolchain, and what it does when that fails or changes."""

import os
import shutil

import pytest

from harness.build import execute, write_script
from harness.rpc import Code, Rpc, matmul
from harness.toolchain import symbols


def test_children_get_a_clean_process(start_daemon, tmp_path):
    log = tmp_path / "log"
    probe = "env; ls -l /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/$$/status"
    compiler = write_script(tmp_path / "cc", f'({probe}) >>"$(dirname "$0")/log"\nexec cc "$@"')
    daemon = start_daemon(env={"KILN_CC": str(compiler), "CPATH": "/nowhere"})
    assert Rpc(daemon).compile(matmul()).files
    seen = log.read_text()
    assert f"TMPDIR={daemon.cache_dir}/" in seen
    for leak in ("CPATH", "KILN_CC", "socket:", "cache.db", "kilnd.lock", "kilnd.log"):
        assert leak not in seen
    sigpipe, sigterm = 1 << 12, 1 << 14
    masks = [int(line.split()[1], 16) for line in seen.splitlines() if line.startswith("Sig")]
    assert masks and not any(mask & (sigpipe | sigterm) for mask in masks)


def test_c_source_needs_no_compiler_and_one_may_come_later(start_daemon, daemon, tmp_path):
    rpc = Rpc(start_daemon("--cc", tmp_path / "cc"))
    source = rpc.compile(matmul(), emit="c")
    assert source.artifact.key == Rpc(daemon).compile(matmul(), emit="c").artifact.key

    answer = rpc.compile(matmul())
    assert answer.code == Code.INTERNAL
    assert "can't find the C compiler" in answer.errors
    write_script(tmp_path / "cc", 'exec cc "$@"')
    assert rpc.compile(matmul()).cache == "MISS"


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        (r"printf 'no \377 way\n'; exit 7", "failed with status 7\nno ? way"),
        ("kill -KILL $$", "killed by signal 9"),
        ("yes | head -c 300000; exit 1", "failed with status 1\ny\ny"),
    ],
    ids=["fails", "crashes", "rambles"],
)
def test_a_failing_compiler_is_quoted_and_not_remembered(start_daemon, tmp_path, fault, expected):
    broken = tmp_path / "broken"
    script = f'case " $* " in *" -c "*) [ -e {broken} ] && {{ {fault}; }};; esac\nexec cc "$@"'
    daemon = start_daemon("--cc", write_script(tmp_path / "cc", script))
    broken.touch()
    answer = Rpc(daemon).compile(matmul())
    assert answer.code == Code.INTERNAL
    assert expected in answer.errors
    assert not daemon.scratch_folders
    broken.unlink()
    assert Rpc(daemon).compile(matmul()).cache == "MISS"


def test_a_toolchain_that_changes_in_mid_compile_stores_nothing(start_daemon, gate):
    rpc = Rpc(start_daemon("--cc", gate.compiler, "--workers", 1))
    gate.close()
    exchange = rpc.begin(matmul())
    gate.wait_for_held(1)
    with gate.compiler.open("a") as script:
        script.write("# upgraded\n")
    gate.open()
    answer = exchange.finish()
    assert answer.code == Code.INTERNAL
    assert "toolchain changed" in answer.errors
    assert {"cache_artifacts": 0, "cache_kernels": 0}.items() <= rpc.stats().items()


def test_a_retargeted_link_is_noticed_and_so_is_its_return(start_daemon, tmp_path):
    link = tmp_path / "cc"
    rpc = Rpc(start_daemon("--cc", link))
    outcomes = []
    for compiler in ("gcc", "clang", "gcc"):
        link.unlink(missing_ok=True)
        link.symlink_to(shutil.which(compiler))
        outcomes.append(rpc.compile(matmul()).cache)
    assert outcomes == ["MISS", "MISS", "HIT"]


def test_a_changed_inner_wrapper_is_noticed(start_daemon, tmp_path):
    inner = write_script(tmp_path / "inner", 'exec cc "$@"')
    rpc = Rpc(start_daemon("--cc", write_script(tmp_path / "cc", f'exec {inner} "$@"')))
    rpc.compile(matmul())
    write_script(inner, 'exec cc "$@" -fno-inline')
    assert rpc.compile(matmul()).cache == "MISS"


@pytest.mark.parametrize("tool", ["as", "ld", "ar", "objcopy"])
def test_a_new_tool_earlier_on_the_path_is_noticed(start_daemon, tmp_path, tool):
    rpc = Rpc(start_daemon("--cc", "gcc", env={"PATH": f"{tmp_path}:{os.environ['PATH']}"}))
    rpc.compile(matmul(), emit="a")
    write_script(tmp_path / tool, f'exec {shutil.which(tool)} "$@"')
    assert rpc.compile(matmul(), emit="a").cache == "MISS"


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_equal_toolchains_in_other_places_give_the_same_bytes(start_daemon, tmp_path, compiler):
    scripts = [write_script(tmp_path / name / name, f'exec {compiler} "$@"') for name in "pq"]
    os.utime(scripts[0], (0, 0))
    one, other = (Rpc(start_daemon("--cc", script)) for script in scripts)
    for emit in ("so", "a"):
        first, second = one.compile(matmul(), emit=emit), other.compile(matmul(), emit=emit)
        assert (first.artifact.key, first.files) == (second.artifact.key, second.files)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_binaries_are_tidy(start_daemon, tmp_path, compiler):
    rpc = Rpc(start_daemon("--cc", compiler))
    for emit in ("so", "a"):
        name = f"net.{emit}"
        (tmp_path / name).write_bytes(rpc.compile(matmul(), emit=emit, name="net").files[name])

    for name, scope in (("net.so", "--dynamic"), ("net.a", "--extern-only")):
        defined = symbols(tmp_path / name, scope, "--defined-only")
        assert "net_run" in defined
        assert all(symbol.startswith("net_") for symbol in defined)
    headers = execute("readelf", "-WlSdn", tmp_path / "net.so").stdout
    assert [line.split()[6] for line in headers.splitlines() if "GNU_STACK" in line] == ["RW"]
    for unwanted in ("SONAME", "Build ID", ".symtab", "TEXTREL", "RUNPATH"):
        assert unwanted not in headers
