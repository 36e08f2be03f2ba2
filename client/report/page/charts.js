// The workspace over time, and the roofline.

const INSET = {
  left: 62,
  right: 16,
  top: 8,
  bottom: 36
};

function linearAxis(most, title, spell) {
  const power = 10 ** Math.floor(Math.log10(Math.max(most / 5, 1)));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((each) => most / each <= 6);
  const ticks = Array.from({length: Math.floor(most / step) + 1}, (_, i) => i * step);
  return {share: (number) => number / most, ticks, title, spell};
}

function logarithmicAxis(numbers, title) {
  const logs = numbers.map(Math.log10);
  const low = -greatest(logs.map((log) => -log), -Infinity) - 0.2,
        high = greatest(logs, -Infinity) + 0.2;
  const ticks = [];
  for (let power = Math.floor(low); power <= high; power++)
    for (const factor of high - low > 3 ? [1] : [1, 2, 5]) ticks.push(factor * 10 ** power);
  const share = (number) => (Math.log10(number) - low) / (high - low);
  const inside = ticks.filter((tick) => share(tick) >= 0 && share(tick) <= 1);
  return {share, ticks: inside, title, spell: label, least: 10 ** low, most: 10 ** high};
}

// `drawMarks` gets functions from data to pixels, and gives the elements. Those with a `node` can
// be chosen.
function showChart(report, id, note, across, up, drawMarks) {
  const section = byId(id), drawing = section.querySelector("svg");
  section.hidden = false;
  fill(section.querySelector(".note"), {title: note}, [note]);
  let marks = [], chosen = null;
  const highlight = () => marks.forEach(
      (mark) => mark.classList.toggle("chosen", chosen !== null && mark.node === chosen));
  const draw = () => {
    const right = drawing.clientWidth - INSET.right, bottom = drawing.clientHeight - INSET.bottom;
    const x = (number) => INSET.left + across.share(number) * (right - INSET.left);
    const y = (number) => bottom - up.share(number) * (bottom - INSET.top);
    const tick = (attributes, text) =>
        svg("text", {class: "tick", "text-anchor": "middle", ...attributes}, text);
    const frame = [
      ...across.ticks.flatMap(
          (at) =>
              [svg("line", {class: "grid", x1: x(at), x2: x(at), y1: INSET.top, y2: bottom}),
               tick({x: x(at), y: bottom + 13}, across.spell(at)),
    ]),
      ...up.ticks.flatMap(
          (at) =>
              [svg("line", {class: "grid", x1: INSET.left, x2: right, y1: y(at), y2: y(at)}),
               tick({x: INSET.left - 5, y: y(at) + 3, "text-anchor": "end"}, up.spell(at)),
    ]),
      tick({x: (INSET.left + right) / 2, y: bottom + 28}, across.title),
      tick({transform: `translate(13 ${(INSET.top + bottom) / 2}) rotate(-90)`}, up.title),
    ];
    marks = drawMarks(x, y);
    replaceAll(drawing, frame.concat(marks));
    highlight();
  };
  drawing.onclick = (event) =>
      event.target.node !== undefined && report.select(event.target.node, drawing);
  report.listeners.push((node) => ((chosen = node), highlight()));
  new ResizeObserver(draw).observe(drawing);
  draw();
}

const mark = (tag, attributes, node, title) =>
    Object.assign(svg(tag, attributes, svg("title", {}, title)), {node});

function showWorkspace(report) {
  const [offsets, sizes, firsts, lasts, atPeak, names, nodes] = [
    "offset",
    "size",
    "first_step",
    "last_step",
    "at_peak",
    "value_name",
    "node",
  ].map((name) => report.cells("values", name));
  const buffers = [...firsts.keys()].filter((value) => sizes[value] > 0);
  if (buffers.length === 0) return;
  const [total] = report.cells("summary", "workspace_bytes"),
        [peak] = report.cells("summary", "peak_bytes");
  const steps = greatest(lasts) + 1, [peakStep] = report.cells("summary", "peak_step");
  const note =
      `${brief(total, "B")}; the orange ${brief(peak, "B")} are live at the peak, step ${peakStep}`;
  const bytes = linearAxis(total * 1.04, "offset", (at) => brief(at, "B"));
  showChart(
      report, "workspace", note, linearAxis(steps, "step", label), bytes,
      (x, y) =>
          [...buffers.map((value) => {
            const top = y(offsets[value] + sizes[value]), left = x(firsts[value]);
            const box = {
              class: atPeak[value] ? "buffer peak" : "buffer",
              x: left,
              y: top,
              width: Math.max(1, x(lasts[value] + 1) - left),
              height: Math.max(1, y(offsets[value]) - top),
            };
            const title = `${names[value] ?? "a temporary"}\n${label(sizes[value])} bytes, steps ${
                firsts[value]} to ${lasts[value]}`;
            return mark("rect", box, nodes[value], title);
          }),
           svg("path", {class: "limit", d: `M${x(0)} ${y(total)}H${x(steps)}`}),
  ]);
}

// The roofs are the best that any kernel reached, which may be short of the machine's.
function showRoofline(report) {
  const [rates, intensities, bandwidths, shares, names, operators, nodes] = [
    "gflops",
    "flops_per_byte",
    "gb_per_s",
    "percent",
    "name",
    "operators",
    "node",
  ].map((name) => report.cells("steps", name));
  const steps = [...rates.keys()].filter((step) => rates[step] > 0 && intensities[step] > 0);
  if (steps.length === 0) return;
  const rate = greatest(rates), bandwidth = greatest(bandwidths), ridge = rate / bandwidth;
  const across =
      logarithmicAxis([ridge / 2, ...steps.map((step) => intensities[step])], "FLOP per byte");
  const up = logarithmicAxis([rate / 4, ...steps.map((step) => rates[step])], "GFLOP/s");
  const covered = Math.round(steps.reduce((sum, step) => sum + shares[step], 0));
  const note = `Best seen: ${brief(rate)} GFLOP/s, ${brief(bandwidth)} GB/s. The dots take ${
      covered}% of the time.`;
  showChart(report, "roofline", note, across, up, (x, y) => {
    const start = Math.max(across.least, up.least / bandwidth);
    const roof = `M${x(start)} ${y(start * bandwidth)}L${x(ridge)} ${y(rate)}H${x(across.most)}`;
    return [
      svg("path", {class: "limit", d: roof}),
      ...steps.map((step) => {
        const dot = {
          class: "point",
          cx: x(intensities[step]),
          cy: y(rates[step]),
          r: 2 + 1.8 * Math.sqrt(shares[step])
        };
        const title = `${names[step] ?? ""}\n${operators[step]}\n${label(rates[step])} GFLOP/s, ${
            label(shares[step])}% of the time`;
        return mark("circle", dot, nodes[step], title);
      }),
    ];
  });
}
