"""The formats of a report, each read by the program that it is for."""

import html
import io
import json
import math
import re
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from onnx import TensorProto, helper

from harness.build import execute
from harness.models import normal, parse
from harness.reports import analyze
from harness.toolchain import require

NAMES = [
    'a "quoted", name',
    "two\nlines\r\nand a\ttab",
    "</script><img src=x onerror=\"document.title='taken'\"><!--",
    "=1+2",
    "@SUM(A1)",
    "'-1",
    "'plain'",
    "back\\slash \\N &lt; {a|b}\\",
    "\x1b[2J\u202e\u2028 \u6a21\u578b \U0001f525",
]


def chain(names):
    """Each node and its output have one of the names."""
    values = ["x", *names]
    nodes = [
        helper.make_node("MatMul", [x, "w"], [y], y) for x, y in zip(values, names, strict=False)
    ]
    ends = [[helper.make_tensor_value_info(v, TensorProto.FLOAT, [2, 4])] for v in ("x", names[-1])]
    weights = helper.make_tensor("w", TensorProto.FLOAT, [4, 4], np.eye(4).ravel())
    graph = helper.make_graph(nodes, "chain", *ends, [weights])
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 17)])


def render(kiln, model, form, *flags, command="analyze"):
    path = kiln.folder / f"report.{form}"
    kiln(command, kiln.save(model), "--format", form, "-o", path, *flags)
    return path


def test_pandas_reads_the_csv_as_it_is(kiln):
    path = render(kiln, chain(NAMES), "csv", "--analysis", "cost,ranges,shapes")
    frame = pd.read_csv(path)
    assert frame["macs"].sum() == len(NAMES) * 32
    assert frame["low"].dtype == np.float64 and frame["low"][0] == -math.inf
    assert frame["may_be_nan"].dtype == bool and frame["shape"][0] == "[2,4]"
    names = list(frame["name"].dropna())
    assert not any(name.startswith(tuple("=+-@")) for name in names)
    assert [re.sub(r"^'(?='*[-=+@])", "", name) for name in names] == NAMES


def test_the_outputs_suffix_is_the_default_format(kiln):
    model = kiln.save(chain(["a", "b"]))
    kiln("analyze", model, "-o", "cost.csv")
    assert pd.read_csv(kiln.folder / "cost.csv").macs.tolist() == [32, 32]
    kiln("profile", model, "--runs", "2", "--seconds", "1000", "--no-values", "-o", "RUN.JSON")
    assert json.loads((kiln.folder / "RUN.JSON").read_text())["traceEvents"]


def test_json_lines_keep_names_and_infinities(kiln):
    path = render(kiln, chain(NAMES), "jsonl", "--analysis", "ranges")
    lines = path.read_text().splitlines()
    rows = [json.loads(line, parse_constant=pytest.fail) for line in lines]
    assert [row["name"] for row in rows if row["op"]] == NAMES
    assert rows[0]["high"] == math.inf
    assert pd.read_json(io.StringIO("\n".join(lines)), lines=True)["high"][0] == math.inf


def test_the_aligned_table_has_a_line_for_each_row_and_no_control_character(kiln):
    text = render(kiln, chain(NAMES), "table").read_bytes().decode()
    groups, heading, *rows = text.split("\n\n")[0].splitlines()
    assert groups.split() == ["cost"] and len(rows) == len(NAMES)
    assert text.replace("\n", "").isprintable() and "two\\nlines\\x0d\\nand" in text
    end = heading.index("macs") + len("macs")
    assert [row[end - 3 : end] for row in rows[:-1]] == [" 32"] * (len(NAMES) - 1)
    assert re.search(r"\n\nmacs +288\n", text)


def test_graphviz_draws_names_as_text(kiln):
    require("dot")
    path = render(kiln, chain(NAMES[:-1]), "dot", "--analysis", "cost,shapes")
    drawing = execute("dot", "-Tsvg", path).stdout
    lines = [html.unescape(line) for line in re.findall(r"<text[^>]*>(.*?)</text>", drawing)]
    assert {name for name in NAMES[:-1] if "\n" not in name} | {"two", "macs: 32"} <= set(lines)
    assert drawing.count('class="edge"') == len(NAMES)


def test_a_name_that_is_not_utf8_is_escaped(kiln, tmp_path):
    path = tmp_path / "bytes.onnx"
    path.write_bytes(chain(["a??b", "y"]).SerializeToString().replace(b"a??b", b"a\xff\xc0b"))
    assert analyze(kiln, path, "cost")[0]["name"] == "a\\xff\\xc0b"


def test_a_report_is_larger_than_any_message(kiln):
    names = [f"{i}_" + "n" * 9000 for i in range(300)] + ["long" * 100_000, "y"]
    rows = analyze(kiln, chain(names), "shapes", "--table", "nodes")
    assert [row["name"] for row in rows[:300]] == names[:300]
    assert rows[300]["name"] == names[300][: 1 << 16] + "..."


def in_chromium(page: Path, script: str):
    """Open the page with no network, run the body of a function, and return its result."""
    require("chromium")
    harness = f"""<script>
        const faults = [];
        addEventListener("error", (event) => faults.push(event.message));
        addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((node) => node.textContent);
        const click = (node) => node.dispatchEvent(new MouseEvent("click", {{ bubbles: true }}));
        const heading = (name) => all("th[aria-sort]").find((th) => th.textContent === name);
        const column = (name) =>
            all("tr[data-row]").map((tr) => tr.cells[heading(name).cellIndex].title);
        const scroll = (id, top) => {{
            byId(id).scrollTop = top;
            byId(id).dispatchEvent(new Event("scroll"));
        }};
        addEventListener("load", () => {{
            let result;
            try {{ result = (() => {{ {script} }})(); }}
            catch (error) {{ faults.push(error.stack); }}
            faults.push(...performance.getEntriesByType("resource").map((entry) => entry.name));
            document.body.textContent = encodeURIComponent(JSON.stringify({{ result, faults }}));
        }});
    </script>"""
    tested = page.with_name("tested.html")
    tested.write_text(page.read_text() + harness)
    flags = (
        *("--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"),
        *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
        *("--no-proxy-server", "--window-size=1500,950", f"--user-data-dir={page.parent}/browser"),
    )
    home = {"HOME": str(page.parent)}
    dom = execute("chromium", *flags, "--dump-dom", tested.as_uri(), env=home).stdout
    outcome = json.loads(unquote(re.findall(r"<body>(%7B.*?)</body>", dom)[0]))
    assert outcome["faults"] == []
    return outcome["result"]


@pytest.mark.heavy
def test_the_page_of_a_profile_works_and_shows_names_as_text(kiln):
    model = chain(NAMES)
    model.graph.node.insert(0, helper.make_node("MatMul", ["wide", "v"], ["x"], "widest"))
    model.graph.input[0].CopyFrom(helper.make_tensor_value_info("wide", TensorProto.FLOAT, [2, 64]))
    model.graph.initializer.extend(parse("() => () {}", v=normal(64, 4)).graph.initializer)
    page = render(kiln, model, "html", "--runs", "1", command="profile")
    seen = in_chromium(
        page,
        """const seen = { drawn: texts(".vertex title"), title: document.title };
        seen.images = all("img").length;
        seen.names = column("name");
        seen.marks = [all(".buffer").length, all(".point").length];
        click(heading("macs"));
        seen.largest = column("name")[0];
        click(heading("macs"));
        seen.least = column("macs")[0];
        click(all(".vertex").find((box) => box.querySelector("title").textContent === "=1+2"));
        seen.details = texts("#details h3")[0];
        seen.chosen = all("tr.chosen").map((tr) => tr.cells[1].title);
        byId("filter").value = "ONERROR";
        byId("filter").dispatchEvent(new Event("input"));
        seen.filtered = column("name");
        byId("filter").value = "";
        byId("which-table").value = "values";
        byId("which-table").dispatchEvent(new Event("change"));
        seen.values = column("value_name");
        return seen;""",
    )
    assert (seen["title"], seen["images"]) == ("kiln report", 0)
    assert set(NAMES) <= set(seen["drawn"]) and seen["names"] == ["widest", *NAMES]
    assert set(NAMES) <= set(seen["values"])
    assert min(seen["marks"]) > 0
    assert (seen["largest"], seen["least"]) == ("widest", "32")
    assert seen["details"] == "4 MatMul =1+2" and seen["chosen"] == ["=1+2"]
    assert seen["filtered"] == [NAMES[2]]


@pytest.mark.heavy
def test_the_page_of_5000_nodes_holds_only_what_is_in_view(kiln):
    layer = (
        "a{0} = MatMul(s{0}, w)  b{0} = Tanh(a{0})  c{0} = Mul(b{0}, s0)  s{1} = Add(c{0}, s{0})"
    )
    nodes = " ".join(layer.format(i, i + 1) for i in range(1250))
    model = parse(f"(float[2,8] s0) => (float[2,8] s1250) {{ {nodes} }}", w=normal(8, 8))
    seen = in_chromium(
        render(kiln, model, "html"),
        """const seen = { counts: [], total: texts("#totals dd")[0] };
        seen.hasRoofline = !byId("roofline").hidden;
        const count = () => seen.counts.push(all("#graph *, #listing *").length);
        count();
        scroll("graph-scroller", 1e9);
        scroll("table-scroller", 1e9);
        seen.ends = [texts(".vertex title").at(-1), column("node").at(-1)];
        count();
        click(heading("node"));
        seen.first = column("node")[0];
        scroll("graph-scroller", 0);
        click(all("tr[data-row]")[0]);
        seen.chosen = texts(".vertex.chosen .operator");
        return seen;""",
    )
    assert seen["total"] == "5000" and not seen["hasRoofline"]
    assert max(seen["counts"]) < 5000
    assert seen["ends"] == ["s1250", "4999"]
    assert (seen["first"], seen["chosen"]) == ("4999", ["Add"])
