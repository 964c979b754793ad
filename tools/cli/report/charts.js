// The drawings. Names from a model only ever become text nodes.

function fill(made, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  for (const child of children.flat()) made.append(child);
  return made;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const byId = (id) => document.getElementById(id);
const show = (id, ...children) => { byId(id).textContent = ""; fill(byId(id), {}, children); };

const digits = (number) => String(number >= 100 ? Math.round(number) : Number(number.toPrecision(3)));
function inUnits(amount, base, units) {
  let unit = 0;
  for (; amount >= base && unit + 1 < units.length; unit++) amount /= base;
  return `${digits(amount)} ${units[unit]}`;
}
const asBytes = (bytes) => inUnits(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const asFlops = (flops) => inUnits(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const asTime = (ms) => inUnits(ms * 1000, 1000, ["µs", "ms", "s"]);
const asShare = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(1)}%`;

function describe(step) {
  const lines = [`${step.label} ${step.kernel}`, step.nodes.join(", "), `${asFlops(step.flops)}, ${asBytes(step.bytes)}`];
  return step.ms === undefined ? lines : [...lines, `${asTime(step.ms)}: ${digits(step.gflops)} GFLOP/s, ${digits(step.gbps)} GB/s`];
}

// Pointing at a step lights it up in every drawing, and a click goes to its row.
function link(element, step, lines = describe(step)) {
  const light = (isLit) => {
    byId("tip").hidden = !isLit || element.tagName === "TR";
    for (const each of document.querySelectorAll(`[data-step="${step.number}"]`)) each.classList.toggle("lit", isLit);
  };
  element.dataset.step = step.number;
  element.classList.add(step.kind);
  element.onmouseenter = () => { show("tip", lines.map((line) => html("div", {}, line))); light(true); };
  element.onmouseleave = () => light(false);
  element.onmousemove = ({ clientX, clientY }) => {
    const tip = byId("tip");
    tip.style.left = `${Math.max(0, Math.min(clientX + 14, innerWidth - 440))}px`;
    tip.style.top = `${Math.min(clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
  };
  if (element.tagName !== "TR") element.onclick = () => goToRow(step);
  return element;
}

function drawTimeline(steps, weightOf) {
  const width = 1140, total = sum(steps.map(weightOf));
  let x = 0;
  const pieces = steps.filter(weightOf).map((step) => {
    const size = (width * weightOf(step)) / total;
    return link(svg("rect", { class: "item", x: (x += size) - size, width: size, height: 34, rx: 2 }), step);
  });
  show("timeline", svg("svg", { viewBox: `0 0 ${width} 34`, role: "img", "aria-label": "Each dispatch's share" }, pieces));
  show("legend", Object.entries(KINDS).flatMap(([kind, words]) => {
    const own = steps.filter((step) => step.kind === kind);
    return own.length ? [html("span", { class: `dot ${kind}` }, `${asShare(sum(own.map(weightOf)), total)} ${words}`)] : [];
  }));
}

function drawSlowest(timed) {
  const total = sum(timed.map((step) => step.ms));
  const slowest = [...timed].sort((a, b) => b.ms - a.ms).slice(0, 10);
  show("slowest", slowest.map((step) => link(html("li", {},
    html("span", { class: "name" }, html("span", { class: "soft" }, `${step.label} `), step.nodes.join(", ") || step.kernel),
    html("span", { class: "number" }, asTime(step.ms)),
    html("span", { class: "number soft" }, asShare(step.ms, total)),
    html("span", { class: "bar", style: `width: ${asShare(step.ms, slowest[0].ms)}` })), step)));
}

function gridLines(box, xTicks, yTicks, xTitle) {
  return [
    ...xTicks.flatMap(([x, label]) => [
      svg("line", { class: "grid", x1: x, x2: x, y1: box.top, y2: box.bottom }),
      svg("text", { x, y: box.bottom + 15, "text-anchor": "middle" }, label)]),
    ...yTicks.flatMap(([y, label]) => [
      svg("line", { class: "grid", x1: box.left, x2: box.right, y1: y, y2: y }),
      svg("text", { x: box.left - 7, y: y + 4, "text-anchor": "end" }, label)]),
    svg("text", { x: (box.left + box.right) / 2, y: box.bottom + 31, "text-anchor": "middle" }, xTitle)];
}

function logScale(numbers, from, to) {
  const low = Math.log10(numbers.reduce((least, number) => Math.min(least, number))) - 0.25;
  const high = Math.log10(greatest(numbers)) + 0.25;
  const place = (number) => from + ((to - from) * (Math.log10(number) - low)) / (high - low);
  const ticks = [];
  for (let power = Math.floor(low); power <= high; power++) {
    for (const multiple of high - low > 3 ? [1] : [1, 3]) {
      const number = multiple * 10 ** power;
      if (number >= 10 ** low && number <= 10 ** high) ticks.push([place(number), digits(number)]);
    }
  }
  return { place, ticks, low: 10 ** low, high: 10 ** high };
}

function drawRoofline(timed) {
  const points = timed.filter((step) => step.gflops > 0 && step.gbps > 0).sort((a, b) => b.ms - a.ms);
  if (!points.length) return show("roofline", html("p", { class: "soft" }, "No kernel does floating-point work."));
  const box = { left: 44, right: 532, top: 16, bottom: 288 }, intensity = (step) => step.gflops / step.gbps;
  const speed = greatest(points.map((step) => step.gflops)), bandwidth = greatest(timed.map((step) => step.gbps));
  const ridge = speed / bandwidth;
  const x = logScale([...points.map(intensity), ridge], box.left, box.right);
  const y = logScale(points.map((step) => step.gflops), box.bottom, box.top);
  const start = Math.max(x.low, y.low / bandwidth);
  const roof = [[start, start * bandwidth], [ridge, speed], [x.high, speed]].map(([a, b]) => `${x.place(a)},${y.place(b)}`);
  show("roofline", svg("svg", { viewBox: "0 0 540 324", role: "img", "aria-label": "Roofline" },
    gridLines(box, x.ticks, y.ticks, "FLOP per byte"),
    svg("text", { x: 0, y: 9 }, "GFLOP/s"),
    svg("polyline", { class: "limit", points: roof.join(" ") }),
    svg("text", { x: box.right, y: 9, "text-anchor": "end" }, `roof: ${digits(bandwidth)} GB/s and ${digits(speed)} GFLOP/s`),
    points.map((step) => link(svg("circle", {
      class: "item", cx: x.place(intensity(step)), cy: y.place(step.gflops), r: 2.5 + 8 * Math.sqrt(step.ms / points[0].ms),
    }), step))));
}

function drawMemory({ blocks, bytes }, steps) {
  if (!blocks.length) return show("memory");
  const box = { left: 64, right: 1136, top: 8, bottom: 228 };
  const x = (number) => box.left + ((box.right - box.left) * number) / steps.length;
  const y = (offset) => box.bottom - ((box.bottom - box.top) * offset) / bytes;
  const every = [1, 2, 5].map((n) => n * 10 ** Math.max(0, Math.floor(Math.log10(steps.length / 4)))).find((n) => steps.length / n <= 20);
  const xTicks = steps.filter((step) => step.number % every === 0).map((step) => [x(step.number + 0.5), step.label]);
  const yTicks = [];
  for (let offset = 0; offset <= bytes; offset += 2 ** Math.floor(Math.log2(bytes / 3))) yTicks.push([y(offset), asBytes(offset)]);
  show("memory", svg("svg", { viewBox: "0 0 1140 264", role: "img", "aria-label": "Offset against time" },
    gridLines(box, xTicks, yTicks, "dispatch"),
    svg("line", { class: "limit", x1: box.left, x2: box.right, y1: box.top, y2: box.top }),
    blocks.map(({ first, last, offset, size, type, node }) => link(svg("rect", {
      class: "item", rx: 2, x: x(first.number), width: x(last.number + 1) - x(first.number),
      y: y(offset + size), height: Math.max(y(offset) - y(offset + size), 1.5),
    }), first, [type ?? "A buffer", node ?? "", `${asBytes(size)} at offset ${offset}`, `dispatches ${first.label} to ${last.label}`]))));
}
