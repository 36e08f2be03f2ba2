"""Runs the snippets of docs/python.md, in order and as one program.

A `text` block after a snippet is what it prints, where `...` stands for anything.
"""

import doctest
import re
import warnings

import kiln
from harness.build import SOURCE_ROOT

PAGE = (SOURCE_ROOT / "docs/python.md").read_text()
SNIPPETS = re.findall(r"```python\n(.*?)```\n(?:\n```text\n(.*?)```)?", PAGE, re.DOTALL)


def test_every_snippet_prints_what_the_page_says(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    program = tmp_path / "tutorial.py"
    program.write_text("".join(code for code, _ in SNIPPETS))
    assert len(SNIPPETS) == PAGE.count("```python") > 0
    names, lines = {"__name__": "tutorial"}, 0
    for code, expected in SNIPPETS:
        with warnings.catch_warnings(action="error", category=kiln.CompileWarning):
            exec(compile("\n" * lines + code, program, "exec"), names)
        lines += code.count("\n")
        printed = capsys.readouterr().out
        assert doctest.OutputChecker().check_output(expected, printed, doctest.ELLIPSIS), printed


def test_analysis_takes_under_thirty_lines():
    [code] = [code for code, _ in SNIPPETS if "@kiln.analysis" in code]
    assert code.count("\n") < 30
