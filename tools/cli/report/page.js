// The header, the lists and the controls.

const data = JSON.parse(byId("data").textContent);
const view = { target: null, sizes: [], steps: [], order: "#" };

// Names such as /encoder/layer.0/Add give their folder only where it changes.
function drawNodes({ nodes }) {
  const folderOf = (node = "") => node.slice(0, node.lastIndexOf("/") + 1);
  return nodes.map((node, i) => html("span", { class: "node", title: node },
    html("span", { class: "soft", ...(folderOf(node) === folderOf(nodes[i - 1]) && { hidden: "" }) }, folderOf(node)),
    node.slice(folderOf(node).length)));
}

const COLUMNS = [
  { title: "#", key: (step) => -step.number, cell: (step) => step.label, style: "number soft" },
  { title: "Kernel", cell: (step) => html("span", { class: "dot" }, step.kernel), style: "code" },
  { title: "Nodes", cell: drawNodes, style: "" },
  { title: "Writes", cell: (step) => step.results.join("\n"), style: "code soft wraps", needs: (step) => step.results.length },
  { title: "Work", key: (step) => step.flops, cell: (step) => asFlops(step.flops) },
  { title: "Traffic", key: (step) => step.bytes, cell: (step) => asBytes(step.bytes) },
  ...[["Time", "ms", asTime], ["GFLOP/s", "gflops", digits], ["GB/s", "gbps", digits]].map(([title, field, format]) => ({
    title, key: (step) => step[field] ?? 0, needs: (step) => step[field] !== undefined,
    cell: (step) => (step[field] === undefined ? "" : format(step[field])),
  })),
];

function drawHeading({ title, key, style = "number" }) {
  const button = html("button", key ? {} : { disabled: "" }, title);
  button.onclick = () => { view.order = title; drawTable(); };
  return html("th", { class: style.includes("number") ? "number" : "", ...(title === view.order && { "aria-sort": "other" }) }, button);
}

function drawTable() {
  const wanted = byId("filter").value.toLowerCase();
  const columns = COLUMNS.filter(({ needs }) => !needs || view.steps.some(needs));
  const { key } = COLUMNS.find(({ title }) => title === view.order);
  const steps = view.steps.filter((step) => [step.kernel, ...step.nodes].some((name) => name.toLowerCase().includes(wanted)));
  show("kernels", html("tr", {}, columns.map(drawHeading)), steps.sort((a, b) => key(b) - key(a)).map((step) =>
    link(html("tr", {}, columns.map(({ cell, style = "number" }) => html("td", { class: style }, cell(step)))), step)));
}

function goToRow(step) {
  byId("filter").value = "";
  drawTable();
  const row = document.querySelector(`tr[data-step="${step.number}"]`);
  row.classList.add("chosen");
  row.scrollIntoView({ block: "center", behavior: "smooth" });
}

function drawCopies() {
  const unexplained = view.steps.filter((step) => step.kind === "copy").map((step) => (
    { kind: "copy", type: asBytes(step.operands[0].size), reason: "this module does not record why" }));
  const copies = view.target.notes?.copies ?? unexplained;
  show("copies-hint", copies.length ? "Each copy, and each buffer that a conflict forced, with the reason." : "None: bufferization needed no copy.");
  const alike = new Map();
  for (const copy of copies) alike.set(JSON.stringify(copy), { ...copy, count: (alike.get(JSON.stringify(copy))?.count ?? 0) + 1 });
  show("copies", [...alike.values()].map(({ kind, type, reason, count }) =>
    html("li", {}, html("span", { class: "dot copy" }, count > 1 ? `${count} × ${kind}` : kind), html("code", {}, type), reason)));
}

function drawFigures(memory, isTimed) {
  const { steps, target } = view, summary = data.descriptor.targets.find(({ name }) => name === target.name);
  const dispatches = steps.filter((step) => step.kind !== "copy");
  const figures = [
    ...(isTimed ? [[`median run on ${data.profile.device}`, asTime(data.profile.median_ms)]] : []),
    ["nodes", new Set(steps.flatMap((step) => step.nodes)).size],
    ["dispatches", dispatches.length],
    ["distinct kernels", new Set(dispatches.map((step) => step.kernel)).size],
    [`of work, in ${summary.precision}`, asFlops(sum(steps.map((step) => step.flops)))],
    ["weights", asBytes(summary.weight_bytes)],
    ["arena", asBytes(memory.bytes)],
  ];
  show("figures", figures.map(([label, value]) => html("div", {}, html("dt", {}, label), html("dd", {}, String(value)))));
}

function memoryHint({ blocks, peak, bytes }) {
  if (!blocks.length) return "No kernel needs scratch memory.";
  if (!view.target.notes) return "The bytes of the arena that each step uses. Compile the model again to see how long each buffer lives.";
  return `Offset against time. Each buffer spans its first use to its last, in the colour of the kernel that makes it. ` +
    `${asBytes(sum(blocks.map(({ size }) => size)))} of buffers share ${asBytes(bytes)}, and at most ${asBytes(peak)} are live at once.`;
}

function draw() {
  const values = evaluate(view.target, view.sizes), steps = (view.steps = stepsOf(view.target, values));
  // The times hold only for the sizes at which they were taken.
  const isProfiledSize = String(view.sizes) === String(startingSizes(data, view.target));
  for (const step of isProfiledSize ? [] : steps) step.ms = step.gflops = step.gbps = undefined;
  const memory = blocksOf(view.target, values, steps), timed = steps.filter((step) => step.ms !== undefined);
  drawFigures(memory, timed.length);
  show("timeline-hint", timed.length ? "The dispatches in order, each as wide as its time."
    : "The dispatches in order, each as wide as its arithmetic. For times, give --profile the output of bench --profile --json.");
  drawTimeline(steps, (step) => (timed.length ? step.ms ?? 0 : step.flops));
  byId("profile").hidden = !timed.length;
  drawSlowest(timed);
  drawRoofline(timed);
  show("memory-hint", memoryHint(memory));
  drawMemory(memory, steps);
  drawCopies();
  drawTable();
}

// Several dimensions may share a name, and one control sets them all.
function sizeControl(name) {
  const positions = view.target.dims.flatMap((dim, position) => (dim.name === name ? [position] : []));
  const { min, max } = view.target.dims[positions[0]];
  const input = html("input", { type: "number", min, max, value: view.sizes[positions[0]] });
  input.oninput = () => {
    if (input.value === "" || !input.validity.valid) return;
    for (const position of positions) view.sizes[position] = input.valueAsNumber;
    draw();
  };
  return html("label", {}, name, input);
}

function chooseTarget(target) {
  Object.assign(view, { target, sizes: startingSizes(data, target), order: "#" });
  show("targets", data.targets.map((each) => {
    const button = html("button", { "aria-pressed": each === target }, each.name);
    button.onclick = () => chooseTarget(each);
    return button;
  }));
  show("sizes", Object.keys(data.descriptor.dims).map(sizeControl));
  draw();
}

const listTensors = (tensors) =>
  tensors.map(({ name, dtype, shape }) => `${name}: ${dtype}[${shape.map((size) => size ?? "?").join(", ")}]`).join(", ");

document.title = `${data.title} · Tilewright`;
show("title", data.title);
show("interface", `${listTensors(data.descriptor.inputs)} → ${listTensors(data.descriptor.outputs)}`);
byId("filter").oninput = drawTable;
chooseTarget(data.targets.find(({ name }) => name === data.profile?.target) ?? data.targets[0]);
