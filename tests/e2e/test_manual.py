"""The README and docs/ point only at what exists, and leave out no page, flag, setting or pass."""

import os
import re
from collections import Counter
from pathlib import Path

import pytest

from harness.build import SOURCE_ROOT, execute

README = SOURCE_ROOT / "README.md"
PAGES = [README, *sorted((SOURCE_ROOT / "docs").glob("*.md"))]
SOURCE_FOLDERS = ["client", "deploy", "docs", "proto", "server", "storage", "tests"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.+)", prose(page), re.MULTILINE):
        name = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        yield f"{name}-{seen[name]}" if seen[name] else name
        seen[name] += 1


def links(page):
    """Each relative one, as a file and an anchor."""
    text = re.sub(r"`[^`]*`", "", prose(page))
    for link in re.findall(r"\]\((?!https?:)([^)]*)\)", text):
        path, _, anchor = link.partition("#")
        yield Path(os.path.normpath(page.parent / (path or page.name))), anchor


@each_page
def test_links_resolve(page):
    broken = [
        (path.name, anchor)
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


@each_page
def test_paths_in_the_tree_exist(page):
    pattern = rf"(?<![\w/.-])(?:{'|'.join(SOURCE_FOLDERS)})/[\w/.-]*\w"
    paths = re.findall(pattern, page.read_text())
    assert [path for path in paths if not (SOURCE_ROOT / path).exists()] == []


@pytest.mark.parametrize("name", ["analysis", "architecture", "cache", "daemon", "extending"])
def test_source_files_that_a_page_names_exist(name):
    text = prose(SOURCE_ROOT / "docs" / f"{name}.md")
    named = set(re.findall(r"`(\w[\w/]*(?:\.[ch]|/))`", text))
    named -= {"passes/negations.c", "intensity.c"}  # the files that a reader is told to add
    tree = [
        f"/{path.relative_to(SOURCE_ROOT)}{'/' if path.is_dir() else ''}"
        for folder in SOURCE_FOLDERS
        for path in (SOURCE_ROOT / folder, *(SOURCE_ROOT / folder).rglob("*"))
    ]
    assert named
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in tree)] == []


def test_the_table_of_passes_is_the_pipeline(kiln, tmp_path):
    model = SOURCE_ROOT / "deploy/examples/strokes.onnx"
    kiln("compile", model, "--emit", "c", "-o", tmp_path / "c", "--dump", tmp_path / "stages")
    ran = [path.stem.partition("-")[2] for path in sorted((tmp_path / "stages").iterdir())]
    page = (SOURCE_ROOT / "docs/architecture.md").read_text()
    assert re.findall(r"^\|[\w ]+\| `(\w+)` \|", page, re.MULTILINE) == ran


def test_the_readme_lists_every_page():
    assert set(PAGES[1:]) - {path for path, _ in links(README)} == set()


def test_every_flag_of_every_command_is_described(build):
    manual = "".join(page.read_text() for page in PAGES)
    overview = execute(build.kiln, "--help").stdout.split("Commands:\n")[1].split("\n\n")[0]
    flags = set()
    for command in re.findall(r"^  (\w+)", overview, re.MULTILINE):
        text = execute(build.kiln, command, "--help").stdout
        flags.update(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.MULTILINE))
    assert len(flags) > 30
    assert [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", manual)] == []


def test_every_setting_of_the_daemon_is_described(build):
    manual = (SOURCE_ROOT / "docs/daemon.md").read_text()
    names = re.findall(r"^  --([a-z-]+) ", execute(build.kilnd, "--help").stdout, re.MULTILINE)
    assert len(names) > 30
    assert [name for name in names if not re.search(rf"`(--)?{name}[` ]", manual)] == []
