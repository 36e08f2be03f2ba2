"""What comes with the programs: Debian's control file, manual pages and completion."""

import re

import pytest

from harness.build import SOURCE_ROOT, execute


def test_the_packages_ask_for_the_libraries_that_the_build_needs():
    script = (SOURCE_ROOT / "deploy/install-deps.sh").read_text()
    source_stanza = (SOURCE_ROOT / "deploy/debian/control").read_text().split("\n\n")[0]
    needed, asked = (set(re.findall(r"lib\w+-dev", text)) for text in (script, source_stanza))
    assert asked == needed - {"libc6-dev"}


def test_the_manual_has_every_flag(prefix):
    for program, *command in (["kiln", "compile"], ["kiln", "cache"], ["kilnd"]):
        text = execute(prefix / "bin" / program, *command, "--help").stdout
        page = (prefix / f"share/man/man1/{program}.1").read_text().replace("\\-", "-")
        flags = re.findall(r"^  (?:-\w, )?(--[\w-]+) ", text, re.MULTILINE)
        assert flags
        assert [flag for flag in flags if f"{flag}\\fR" not in page] == []


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("kiln c", "compile check convert cache"),
        ("kiln compile m.onnx --dep", "--depfile --depfile-target"),
        ("kiln compile m.onnx --emit s", "so"),
        ("kiln compile m", ""),
        ("kiln cache p", "prune"),
        ("kilnd --cache-", "--cache-dir --cache-size"),
        ("kiln cache list --kind g", "graph-hash"),
        ("kilnd --log-format j", "json"),
        ("kilnd --shared-cache-mode r", "read-write read-only"),
        ("kilnd --v", "--version"),
    ],
)
def test_completion(prefix, line, offered):
    script = """source "$0/$1"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        "_$1" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}" """
    folder = prefix / "share/bash-completion/completions"
    assert execute("bash", "-c", script, folder, *line.split()).stdout.strip() == offered
