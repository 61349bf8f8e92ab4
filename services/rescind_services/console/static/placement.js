// Where each record of a lineage goes: in rows, each below all that it came from.

import { ordinal } from "./words.js";

export const CARD = { width: 216, height: 56 };
const STEP = { x: CARD.width + 22, y: CARD.height + 44 };
// A wider row is folded into a block, or a large fan would be one line that nobody can read.
const LONGEST_ROW = 8;

// An exposure that a record repeats is an echo. So is a repeat of something further up.
function withEchoes(cards, edges) {
  const ties = new Map(edges.map((edge) => [`${edge.parent} ${edge.child}`, edge]));
  for (const { id: child, record } of cards) {
    for (const parent of record.echoes) {
      const key = `${parent} ${child}`;
      if ((ties.get(key)?.kind ?? "exposure") === "exposure")
        ties.set(key, { parent, child, kind: "echo" });
    }
  }
  return [...ties.values()];
}

export function place({ cards, edges }) {
  const nodes = new Map(cards.map((card) => [card.id, { card, above: [], depth: 0, x: 0, y: 0 }]));
  const links = withEchoes(cards, edges)
    .map(({ parent, child, kind }) => ({ from: nodes.get(parent), to: nodes.get(child), kind }))
    .filter(({ from, to }) => from && to);
  for (const { from, to } of links) to.above.push(from);

  // A record is younger than all that it came from, so the order of ids is a topological one.
  // An included record has an id of its own space, and nothing above it in this one.
  const age = ({ card }) => (card.record.space ? 0 : ordinal(card.id));
  const layers = [];
  for (const node of [...nodes.values()].sort((a, b) => age(a) - age(b))) {
    node.depth = node.above.reduce((depth, parent) => Math.max(depth, parent.depth + 1), 0);
    (layers[node.depth] ??= []).push(node);
  }

  const rows = [];
  for (const layer of layers) {
    for (const node of layer) {
      const nearest = node.above.filter((parent) => parent.depth === node.depth - 1);
      node.x = mean(nearest.map((parent) => parent.x));
      node.y = mean(nearest.map((parent) => parent.y));
    }
    // By where their parents are, so that siblings stay together.
    layer.sort((a, b) => a.y - b.y || a.x - b.x);
    for (const row of layer.length > LONGEST_ROW ? fold(layer) : [spread(layer)]) {
      for (const node of row) Object.assign(node, { row: rows.length, y: rows.length * STEP.y });
      rows.push(row);
    }
  }
  return { nodes, links, rows };
}

const mean = (numbers) => (numbers.length ? numbers.reduce((a, b) => a + b) / numbers.length : 0);

// Moves cards as little as it can until none overlaps, by pooling neighbours that collide.
function spread(row) {
  const pools = [];
  row.sort((a, b) => a.x - b.x);
  row.forEach((node, index) => {
    let pool = { sum: node.x - index * STEP.x, size: 1 };
    while (pools.length && pools.at(-1).sum / pools.at(-1).size > pool.sum / pool.size) {
      const before = pools.pop();
      pool = { sum: before.sum + pool.sum, size: before.size + pool.size };
    }
    pools.push(pool);
  });
  const starts = pools.flatMap(({ sum, size }) => Array(size).fill(sum / size));
  row.forEach((node, index) => (node.x = starts[index] + index * STEP.x));
  return row;
}

function fold(layer) {
  const width = Math.max(LONGEST_ROW / 2, Math.ceil(Math.sqrt((layer.length * STEP.y) / STEP.x)));
  const left = mean(layer.map((node) => node.x)) - ((width - 1) * STEP.x) / 2;
  const rows = [];
  layer.forEach((node, index) => {
    node.x = left + (index % width) * STEP.x;
    (rows[Math.floor(index / width)] ??= []).push(node);
  });
  return rows;
}
