// Draws the part of the graph that is in view, and beside it a strip for the whole.

const BOX = {
  width: 148,
  height: 36
},
      PITCH = {
        x: 162,
        y: 56
      },
      MARGIN = 14;
const SHADES = ["time_ms", "macs", "bytes", "params", "gflops", "gb_per_s"];

class GraphPanel {
  constructor(report) {
    this.report = report;
    this.scroller = byId("graph-scroller");
    this.chosen = null;
    this.arrange();
    byId("folded").onchange = () => (this.arrange(), this.draw());
    this.offerShades();
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(this.scroller);
    byId("zoom-in").onclick = () => this.zoom(1.25);
    byId("zoom-out").onclick = () => this.zoom(0.8);
    byId("overview").onpointerdown = byId("overview").onpointermove = (event) => {
      if (event.buttons) this.centre(event.offsetY / event.target.clientHeight);
    };
    report.listeners.push((node, source) => this.choose(node, source));
    this.draw();
  }

  // What exporters compute sizes with would take most of the lanes.
  arrange() {
    const fates = this.report.cells("nodes", "fate"), box = byId("folded");
    box.parentElement.hidden = !fates.includes("folded");
    this.layout = layOut(this.report, (node) => box.checked || fates[node] !== "folded");
    const fitting = this.scroller.clientWidth / (this.layout.laneCount * PITCH.x + 3 * MARGIN);
    this.scale = Math.min(1, Math.max(0.7, fitting));
  }

  offerShades() {
    const menu = byId("shade");
    const names = SHADES.filter((name) => this.report.cells("nodes", name).some(Boolean));
    menu.append(...names.map((name) => html("option", {}, name)));
    menu.parentElement.hidden = names.length === 0;
    const read = () => {
      this.amounts = this.report.cells("nodes", menu.value);
      this.most = greatest(this.amounts) || 1;
    };
    menu.onchange = () => (read(), this.draw());
    read();
  }

  heat(vertex) {
    return (this.amounts[vertex.node] ?? 0) / this.most;
  }

  centre(share) {
    this.scroller.scrollTop = share * this.scroller.scrollHeight - this.scroller.clientHeight / 2;
  }

  zoom(factor) {
    const {scrollTop, clientHeight, scrollHeight} = this.scroller;
    this.scale = Math.min(2, Math.max(0.15, this.scale * factor));
    this.draw();
    this.centre((scrollTop + clientHeight / 2) / scrollHeight);
  }

  choose(node, source) {
    this.chosen = this.layout.ofNode[node] ?? null;
    if (this.chosen && source !== this) {
      const {x, y} = this.place(this.chosen);
      this.scroller.scrollTo(
          (x + BOX.width / 2) * this.scale - this.scroller.clientWidth / 2,
          y * this.scale - this.scroller.clientHeight / 2,
      );
    }
    this.draw();
  }

  place(vertex) {
    return {x: MARGIN + vertex.lane * PITCH.x, y: MARGIN + vertex.rank * PITCH.y};
  }

  // Only as much of a long edge as lies below `top`.
  drawEdge(source, reader, top) {
    const from = this.place(source), to = this.place(reader), half = BOX.width / 2;
    const bend = to.y - PITCH.y + BOX.height, middle = (bend + to.y) / 2;
    const start = Math.min(bend, Math.max(from.y + BOX.height, top));
    return svg("path", {
      class: source === this.chosen || reader === this.chosen ? "edge chosen" : "edge",
      d: `M${from.x + half} ${start}V${bend}C${from.x + half} ${middle} ${to.x + half} ${middle} ${
          to.x + half} ${to.y}`,
    });
  }

  drawVertex(vertex, columns) {
    const {node} = vertex, isNode = node !== undefined, {x, y} = this.place(vertex);
    const name = (isNode ? columns.names[node] : vertex.name) ?? "";
    const shape = columns.shapes[isNode ? this.report.outputs[node]?.[0] : vertex.value] ?? "";
    const kinds = {terminal: !isNode, nested: vertex.isNested, chosen: vertex === this.chosen};
    const frame = {...BOX, rx: isNode ? 5 : BOX.height / 2}, amount = this.amounts[node];
    const group = svg(
        "g",
        {
          class: ["vertex", ...Object.keys(kinds).filter((kind) => kinds[kind])].join(" "),
          transform: `translate(${x} ${y})`,
        },
        svg("rect", frame),
        svg("rect", {...frame, class: "heat", opacity: 0.8 * this.heat(vertex)}),
        svg("title", {}, name),
    );
    const left = isNode ? 7 : 14, room = amount ? 13 : 19, operator = columns.operators[node];
    const title = !isNode      ? shortened(name, room) :
        operator.length > room ? `${operator.slice(0, room - 1)}\u2026` :
                                 operator;
    if (this.scale >= 0.4)
      group.append(
          svg("text", {x: left, y: 15, class: "operator"}, title),
          svg("text", {x: BOX.width - 6, y: 15, class: "small", "text-anchor": "end"},
              amount ? brief(amount) : ""),
          svg("text", {x: left, y: 29, class: "small"}, shortened(shape || name, 24)),
      );
    group.onclick = () => this.report.select(node, this);
    return group;
  }

  draw() {
    const {layout, scroller, scale, report} = this;
    const width = layout.laneCount * PITCH.x + MARGIN, extent = byId("graph-extent");
    extent.style.width = `${width * scale}px`;
    extent.style.height = `${(layout.ranks.length * PITCH.y + MARGIN) * scale}px`;
    const top = scroller.scrollTop / scale, left = scroller.scrollLeft / scale;
    const height = Math.min(scroller.clientHeight, extent.clientHeight) / scale;
    const first = Math.floor(top / PITCH.y) - 1, last = Math.ceil((top + height) / PITCH.y);
    const isBeside = (vertex) => {
      const {x} = this.place(vertex);
      return x + BOX.width >= left && x <= left + scroller.clientWidth / scale;
    };
    const columns = {
      names: report.cells("nodes", "name"),
      operators: report.cells("nodes", "op"),
      shapes: report.cells("values", "shape"),
    };
    const edges = [], boxes = [];
    for (const vertex of layout.vertices) {
      if (vertex.rank > last || vertex.lastRank < first) continue;
      const readers = vertex.readers.filter((reader) => reader.rank >= first);
      const below = readers.findIndex((reader) => reader.rank > last + 1);  // one stands for all
      readers.forEach((reader, i) => {
        if ((reader.rank <= last + 1 || i === below) && (isBeside(vertex) || isBeside(reader)))
          edges.push(this.drawEdge(vertex, reader, top));
      });
      if (vertex.rank >= first && isBeside(vertex)) boxes.push(this.drawVertex(vertex, columns));
    }
    const drawing = extent.firstChild;
    fill(
        drawing,
        {viewBox: `0 ${top} ${width} ${height}`, width: width * scale, height: height * scale}, []);
    drawing.style.top = `${top * scale}px`;
    replaceAll(drawing, edges.concat(boxes));
    this.drawOverview();
  }

  drawOverview() {
    const canvas = byId("overview"), {ranks} = this.layout, {scroller} = this;
    const width = (canvas.width = canvas.clientWidth),
          height = (canvas.height = canvas.clientHeight);
    const pen = canvas.getContext("2d"), style = getComputedStyle(canvas),
          step = height / ranks.length;
    pen.fillStyle = style.getPropertyValue("--band");
    const share = height / scroller.scrollHeight;
    pen.fillRect(0, scroller.scrollTop * share, width, Math.max(4, scroller.clientHeight * share));
    pen.fillStyle = style.getPropertyValue("--hot");
    ranks.forEach((rank, at) => {
      const heat = greatest(rank.map((vertex) => this.heat(vertex)));
      if (heat > 0) pen.fillRect(0, at * step, heat * width, Math.max(1, Math.min(step - 1, 8)));
    });
  }
}
