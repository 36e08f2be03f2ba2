// A table that sorts and filters, and has elements only for the rows near those in view.

const ROW_HEIGHT = 24, ROWS_BEYOND_VIEW = 60, MAX_CELL_CHARACTERS = 34;

class TablePanel {
  constructor(report) {
    this.report = report;
    this.scroller = byId("table-scroller");
    this.element = this.scroller.firstChild;
    this.chosen = null;
    const menu = byId("which-table");
    const hidden = ["joined", "nodes", "summary", "events", "parameters", "results"];
    const own = report.columns.filter((c) => c.group !== "graph" && !hidden.includes(c.table));
    for (const name of new Set(["nodes", ...own.map((column) => column.table)]))
      menu.append(html("option", {}, name));
    menu.onchange = () => this.show(menu.value);
    byId("filter").oninput = () => this.arrange();
    this.scroller.addEventListener("scroll", () => this.draw());
    report.listeners.push((node, source) => this.choose(node, source));
    this.show("nodes");
  }

  // Each node, with what is known of its first output.
  nodeColumns() {
    const nodes = this.report.cells("joined", "node");
    const rows =
        [...nodes.keys()].filter((row) => nodes[row] !== null && nodes[row] !== nodes[row - 1]);
    return this.report.table("joined")
        .filter((column) => !["value", "value_name", "kind"].includes(column.name))
        .map((column) => ({...column, cells: rows.map((row) => column.cells[row])}));
  }

  show(name) {
    const columns = name === "nodes" ? this.nodeColumns() : this.report.table(name);
    this.columns =
        columns.filter((column) => column.cells.some((cell) => cell !== null && cell !== ""));
    this.nodes = columns.find((column) => column.name === "node")?.cells ?? [];
    this.sorted = null;
    this.texts = null;
    this.drawHead();
    this.arrange();
  }

  classesOf(column, i) {
    const startsGroup = i > 0 && column.group !== this.columns[i - 1].group;
    return `${isNumeric(column) ? "number" : ""} ${startsGroup ? "starts-group" : ""}`;
  }

  drawHead() {
    const groups = html("tr"), names = html("tr"), widths = html("colgroup");
    let total = 0;
    this.columns.forEach((column, i) => {
      const longest = greatest(column.cells.map((cell) => label(cell).length));
      const characters = Math.max(column.name.length + 1, Math.min(longest, MAX_CELL_CHARACTERS));
      total += 7.6 * characters + 16;
      widths.append(html("col", {width: 7.6 * characters + 16}));
      const classes = this.classesOf(column, i);
      if (i > 0 && !classes.includes("starts-group"))
        groups.lastChild.colSpan++;
      else
        groups.append(html("th", {class: `group ${i > 0 ? "starts-group" : ""}`}, column.group));
      const heading = html(
          "th", {class: classes, title: column.description, "aria-sort": "none", tabindex: 0},
          column.name);
      heading.onclick = () => this.sortBy(column, heading);
      heading.onkeydown = (event) => event.key === "Enter" && heading.click();
      names.append(heading);
    });
    this.element.querySelector("colgroup")?.remove();
    this.element.prepend(widths);
    this.element.style.width = `${total}px`;
    this.element.tHead.replaceChildren(groups, names);
  }

  // Numbers start with the largest.
  sortBy(column, heading) {
    const sign = this.sorted?.column === column ? -this.sorted.sign :
        column.type === "text"                  ? 1 :
                                                  -1;
    this.sorted = {column, sign};
    for (const each of heading.parentElement.children) each.setAttribute("aria-sort", "none");
    heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    this.arrange();
  }

  arrange() {
    const all = [...(this.columns[0]?.cells.keys() ?? [])];
    const words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length > 0)
      this.texts ??=
          all.map((row) => this.columns.map((c) => c.cells[row] ?? "").join("\n").toLowerCase());
    this.rows = all.filter((row) => words.every((word) => this.texts[row].includes(word)));
    if (this.sorted) {
      const {column: {cells}, sign} = this.sorted;
      const order = (a, b) =>
          (a === null || b === null ? (a === null) - (b === null) : sign * ((a > b) - (a < b)));
      this.rows.sort((a, b) => order(cells[a], cells[b]));
    }
    byId("row-count").textContent =
        `${words.length > 0 ? `${label(this.rows.length)} of ` : ""}${label(all.length)} rows`;
    this.scroller.scrollTop = 0;
    this.draw();
  }

  choose(node, source) {
    this.chosen = node;
    const at = this.rows.findIndex((row) => node !== null && this.nodes[row] === node);
    if (at >= 0 && source !== this)
      this.scroller.scrollTop = at * ROW_HEIGHT - this.scroller.clientHeight / 3;
    this.draw();
  }

  drawRow(row) {
    const cells = this.columns.map((column, i) => {
      const text = label(column.cells[row]), line = text.replace(/[\r\n]/g, "\u21b5");
      const shown = column.name.endsWith("name") ? shortened(line, MAX_CELL_CHARACTERS - 3) : line;
      return html("td", {class: this.classesOf(column, i), title: column.cells[row] ?? ""}, shown);
    });
    const isChosen = this.chosen !== null && this.nodes[row] === this.chosen;
    const element = html("tr", {"data-row": row, class: isChosen ? "chosen" : ""}, ...cells);
    element.onclick = () => this.report.select(this.nodes[row], this);
    return element;
  }

  draw() {
    const {scrollTop, clientHeight} = this.scroller;
    const first = Math.max(0, Math.floor(scrollTop / ROW_HEIGHT) - ROWS_BEYOND_VIEW);
    const end = Math.min(
        this.rows.length, Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + ROWS_BEYOND_VIEW);
    const spacer = (rows) =>
        (rows > 0 ? [html("tr", {style: `height: ${rows * ROW_HEIGHT}px`})] : []);
    const shown = this.rows.slice(first, end).map((row) => this.drawRow(row));
    this.element.tBodies[0].replaceChildren(
        ...spacer(first), ...shown, ...spacer(this.rows.length - end));
  }
}
