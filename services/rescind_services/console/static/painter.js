// Drawing a lineage. Only what is in view is drawn, and from afar a card is a coloured tile.

import { CARD } from "./placement.js";
import { excerpt, kindOf } from "./words.js";

// Below this scale text cannot be read.
const LEGIBLE = 0.4;
// More edges than this hide the cards, so ever fewer are kept, those of the chosen record last.
const MOST_LINKS = 600;
const PADDING = 13;
const LINK_COLOURS = { echo: "echo", message: "told" };

export function paint(context, { nodes, links, root, cursor, view, width, height }) {
  const style = getComputedStyle(context.canvas);
  const colours = {};
  const colour = (name) =>
    (colours[name] ??= style.getPropertyValue(`--${name === "validated" ? "tentative" : name}`));
  const [left, top] = [-view.x / view.scale, -view.y / view.scale];
  const [right, bottom] = [left + width / view.scale, top + height / view.scale];
  const inView = ({ x, y }) =>
    x + CARD.width > left && x < right && y + CARD.height > top && y < bottom;

  const ratio = context.canvas.width / width;
  context.reset();
  context.setTransform(
    ratio * view.scale,
    0,
    0,
    ratio * view.scale,
    ratio * view.x,
    ratio * view.y,
  );

  const chosen = cursor ?? root;
  const choices = [
    ({ from, to }) => inView(from) || inView(to),
    ({ from, to }) => (inView(from) && inView(to)) || from === chosen || to === chosen,
    ({ from, to }) => from === chosen || to === chosen,
    ({ to }) => to === chosen,
  ];
  let shown = links;
  for (const wanted of choices) {
    if ((shown = shown.filter(wanted)).length <= MOST_LINKS) break;
  }
  for (const link of shown.slice(0, MOST_LINKS)) drawLink(context, link, colour);
  context.setLineDash([]);

  for (const node of nodes.values()) {
    if (!inView(node)) continue;
    if (view.scale < LEGIBLE) {
      context.fillStyle = colour(node.mark.tone);
      context.fillRect(node.x, node.y, CARD.width, CARD.height);
    } else {
      drawCard(context, node, colour, style.fontFamily);
    }
  }
  if (cursor) {
    const gap = 4 / Math.min(view.scale, 1);
    context.strokeStyle = colour("ink");
    context.lineWidth = gap / 2;
    context.beginPath();
    context.roundRect(
      cursor.x - gap,
      cursor.y - gap,
      CARD.width + 2 * gap,
      CARD.height + 2 * gap,
      11,
    );
    context.stroke();
  }
}

function drawLink(context, { from, to, kind }, colour) {
  context.strokeStyle = context.fillStyle = colour(LINK_COLOURS[kind] ?? "edge");
  context.lineWidth = kind in LINK_COLOURS ? 2.2 : 1.3;
  const [x0, y0] = [from.x + CARD.width / 2, from.y + CARD.height];
  const [x1, y1] = [to.x + CARD.width / 2, to.y - 5];
  const bend = Math.min((y1 - y0) * 0.8, 90);
  context.setLineDash({ exposure: [4, 4], echo: [2, 2] }[kind] ?? []);
  context.beginPath();
  context.moveTo(x0, y0);
  context.bezierCurveTo(x0, y0 + bend, x1, y1 - bend, x1, y1);
  context.stroke();
  context.beginPath();
  context.moveTo(x1 - 4, y1 - 1);
  context.lineTo(x1 + 4, y1 - 1);
  context.lineTo(x1, y1 + 5);
  context.fill();
}

function drawCard(context, { card, mark, stressed, x, y }, colour, font) {
  const [tone, label] = [colour(mark.tone), mark.label];
  context.save();
  context.beginPath();
  context.roundRect(x, y, CARD.width, CARD.height, 8);
  context.fillStyle = colour("surface");
  context.fill();
  context.fillStyle = tone;
  context.globalAlpha = stressed ? 0.1 : 0.03;
  context.fill();
  context.globalAlpha = stressed ? 1 : 0.4;
  context.strokeStyle = tone;
  context.lineWidth = stressed ? 1.5 : 1;
  context.stroke();
  context.globalAlpha = 1;
  context.clip();
  context.fillRect(x, y, 4, CARD.height);

  const room = CARD.width - 2 * PADDING;
  context.font = `600 11px ${font}`;
  const labelWidth = context.measureText(label).width;
  context.fillText(label, x + CARD.width - PADDING - labelWidth, y + 21);
  context.font = `11px ${font}`;
  context.fillStyle = colour("faint");
  const origin = `${kindOf(card)} · ${card.record.session ?? card.record.source}`;
  context.fillText(shorten(context, origin, room - labelWidth - 8), x + PADDING, y + 21);
  context.font = `500 12.5px ${font}`;
  context.fillStyle = colour("ink");
  context.fillText(shorten(context, excerpt(card), room), x + PADDING, y + 41);
  context.restore();
}

function shorten(context, text, room) {
  const { width } = context.measureText(text);
  if (width <= room) return text;
  const letters = [...text];
  let keep = Math.floor((letters.length * room) / width);
  const cut = () => `${letters.slice(0, keep).join("").trimEnd()}…`;
  while (keep > 0 && context.measureText(cut()).width > room) keep -= 1;
  return cut();
}
