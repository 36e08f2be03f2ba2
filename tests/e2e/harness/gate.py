"""A C compiler that a test can hold up, so that it decides what happens in mid-compile."""

from pathlib import Path

from harness.build import wait_until, write_script

_SCRIPT = """
folder=$(dirname "$0")
case " $* " in *" -c "*)
    if [ -e "$folder/closed" ]; then
        (while [ -e "$folder/closed" ]; do sleep 0.02; done) &
        touch "$folder/held/$!"
        wait
    fi
esac
exec cc "$@"
"""


class Gate:
    """While it is closed, each compile waits in a grandchild of the daemon, as cc1 would be."""

    def __init__(self, folder: Path) -> None:
        (folder / "held").mkdir(parents=True)
        self._folder = folder
        self.compiler = write_script(folder / "cc", _SCRIPT)

    def close(self) -> None:
        (self._folder / "closed").touch()

    def open(self) -> None:
        (self._folder / "closed").unlink(missing_ok=True)

    def held(self) -> list[int]:
        """Return the processes that are waiting now."""
        return [int(path.name) for path in (self._folder / "held").iterdir() if _lives(path.name)]

    def wait_for_held(self, count: int) -> None:
        wait_until(lambda: len(self.held()) == count)


def _lives(pid: str) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False
