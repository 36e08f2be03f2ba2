// The heading and the chosen node's details, and the start of it all.

const entry = (name, text, attributes) =>
    html("div", attributes, html("dt", {}, name), html("dd", {}, text));

const TOTALS = [
  ["time_ms", "time", (ms) => `${label(ms)} ms`],
  ["gflops", "GFLOP/s", brief],
  ["macs", "MACs", brief],
  ["params", "parameters", brief],
  ["workspace_bytes", "workspace", (bytes) => brief(bytes, "B")],
  ["kernels", "kernels", label],
  ["first_nan", "first NaN", label],
];

function showHeading(report) {
  const [types, shapes] = ["dtype", "shape"].map((name) => report.cells("values", name));
  const side = (table) =>
      (report.rowsBy(table, "region")[0] ?? [])
          .slice(0, 8)
          .map((row) => {
            const value = report.cells(table, "value")[row];
            return `${report.cells(table, "name")[row]} ${types[value] ?? ""}${shapes[value] ?? ""}`
                .trim();
          })
          .join(", ");
  const signature = `${side("parameters")} \u2192 ${side("results")}`;
  const [hash] = report.cells("summary", "graph_hash");
  fill(byId("signature"), {title: `${signature}\ngraph hash ${hash}`}, [signature]);
  byId("totals").append(entry("nodes", label(report.cells("nodes", "node").length)));
  for (const [name, title, spell] of TOTALS) {
    const [cell] = report.cells("summary", name);
    if ((cell ?? null) !== null)
      byId("totals").append(entry(
          title, spell(cell), {title: label(cell), class: name === "first_nan" ? "alarm" : ""}));
  }
}

function showDetails(report, node) {
  const findings = (table, row) => html(
      "dl", {},
      ...report.table(table)
          .filter((column) => column.group !== "graph" && (column.cells[row] ?? null) !== null)
          .map(
              (column) =>
                  entry(column.name, label(column.cells[row]), {title: column.description})));
  if (node === null) {
    byId("details").replaceChildren(
        html("span", {class: "note"}, "Choose a node, a row, a buffer or a dot."));
    return;
  }
  const names = report.cells("values", "value_name");
  byId("details").replaceChildren(
      html(
          "h3", {},
          `${node} ${report.cells("nodes", "op")[node]} ${
              report.cells("nodes", "name")[node] ?? ""}`),
      findings("nodes", node),
      ...(report.outputs[node] ?? [])
          .slice(0, 16)
          .flatMap(
              (value) =>
                  [html("h3", {}, `\u2192 ${names[value] ?? "a temporary"}`),
                   findings("values", value),
  ]),
  );
}

document.addEventListener("DOMContentLoaded", () => {
  const report = new Report(JSON.parse(byId("report").textContent));
  showHeading(report);
  showDetails(report, null);
  report.listeners.push((node) => showDetails(report, node));
  showWorkspace(report);
  showRoofline(report);
  new GraphPanel(report);
  new TablePanel(report);
});
