// From a module's launch plan and notes to the steps and buffers of one run, at given sizes.
"use strict";

const ARENA = 3;
const KINDS = { contract: "matrix products and convolutions", attention: "attention", map: "elementwise and reductions", copy: "copies" };

function evaluate(target, sizes) {
  const values = [];
  for (const [op, left, right] of target.values) {
    const x = values[left], y = values[right], divisor = Math.max(y, 1), quotient = Math.floor(x / divisor);
    values.push([left, sizes[left], x + y, x * y, quotient, x - quotient * divisor, Math.min(x, y), Math.max(x, y)][op]);
  }
  return values;
}

// The profile's sizes, or else the ones that `bench` would choose.
function startingSizes(data, target) {
  const known = new Map();
  for (const { name, shape } of data.descriptor.inputs) {
    shape.forEach((dim, axis) => {
      const typical = axis === 0 ? 1 : shape.length === 4 && axis >= 2 ? 224 : 128;
      if (!known.has(dim)) known.set(dim, data.profile?.shapes?.[name]?.[axis] ?? typical);
    });
  }
  return target.dims.map(({ name, min, max }) => Math.min(Math.max(known.get(name) ?? 1, min), max));
}

function stepsOf(target, values) {
  return target.steps.map((step, number) => {
    const isCopy = step.dispatch === undefined;
    const kernel = step.profile?.kernel ?? (isCopy ? "copy" : step.kernels[0]);
    const note = isCopy ? undefined : target.notes?.dispatches[step.dispatch];
    const operands = step.buffers.map((buffer, argument) => {
      const [space, arena, offset, size] = target.buffers[buffer];
      const id = note?.buffers[argument];
      const node = note?.stores.find((store) => store.argument === argument)?.node;
      return { space, arena, offset: values[offset], size: values[size], id, node, type: target.notes?.buffers[id] };
    });
    return {
      number, kernel, operands,
      label: isCopy ? "" : String(step.dispatch),
      kind: Object.keys(KINDS).find((kind) => kernel.startsWith(kind)) ?? "map",
      nodes: step.nodes ? step.nodes.split(", ") : [],
      results: operands.filter((operand) => operand.node !== undefined).map((operand) => operand.type),
      flops: isCopy ? 0 : values[step.flops],
      bytes: isCopy ? 2 * operands[0].size : values[step.bytes],
      ms: step.profile?.median_ms, gflops: step.profile?.gflops, gbps: step.profile?.gbps,
    };
  });
}

// Each buffer of the arenas, from its first step to its last. The arenas are stacked. A buffer that the notes
// do not identify is shown only for the step that uses it.
function blocksOf(target, values, steps) {
  // What a loop carries has an arena that grows as it runs.
  const sizes = target.arenas.map((size) => values[size]), starts = [0];
  for (const { space, arena, offset, size } of steps.flatMap((step) => step.operands)) {
    if (space === ARENA) sizes[arena] = Math.max(sizes[arena], offset + size);
  }
  for (const size of sizes) starts.push(starts.at(-1) + size);
  const blocks = new Map();
  for (const step of steps) {
    for (const operand of step.operands.filter(({ space, size }) => space === ARENA && size > 0)) {
      const key = operand.id ?? operand;
      if (!blocks.has(key)) blocks.set(key, { ...operand, offset: starts[operand.arena] + operand.offset, first: step });
      blocks.get(key).last = step;
    }
  }
  const live = steps.map(() => 0);
  for (const { first, last, size } of blocks.values()) {
    for (let number = first.number; number <= last.number; number++) live[number] += size;
  }
  return { blocks: [...blocks.values()], bytes: starts.at(-1), peak: greatest(live) };
}

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const greatest = (numbers) => numbers.reduce((most, number) => Math.max(most, number), 0);
