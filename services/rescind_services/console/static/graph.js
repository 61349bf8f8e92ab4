// A lineage to move through, by pointer or by keyboard.

import { button } from "./controls.js";
import { h, show } from "./dom.js";
import { paint } from "./painter.js";
import { CARD, place } from "./placement.js";
import { chiefMark, count, excerpt, kindOf, number } from "./words.js";

const MARGIN = 28;
const ZOOM_STEP = 1.35;
const LARGEST_SCALE = 2;
// A graph that would have to be smaller than this to fit opens on its record instead.
const READABLE_SCALE = 0.55;
// A pointer that moves less than this many pixels has clicked, and not dragged.
const CLICK_SLOP = 5;
const KEYS = "Arrow keys move, Enter opens, plus and minus zoom, 0 fits.";
const TIES = { parent: "cited", message: "told", echo: "echoed", exposure: "seen" };

export class Graph {
  constructor(element, onOpen) {
    this.onOpen = onOpen;
    this.canvas = h("canvas", {
      tabindex: "0",
      role: "application",
      onkeydown: (event) => this.press(event),
      onpointerdown: (event) => this.drag(event),
      onpointermove: (event) => (this.canvas.title = this.describe(this.nodeAt(event))),
      onfocus: () => this.canvas.matches(":focus-visible") && this.choose(this.cursor ?? this.root),
    });
    this.canvas.addEventListener("wheel", (event) => this.scroll(event), { passive: false });
    this.spoken = h("p.unseen", { "aria-live": "polite" });
    this.legend = h("footer.row.meta");
    const tools = h(
      "div.tools.row",
      button("−", () => this.zoom(1 / ZOOM_STEP), "small", { "aria-label": "Zoom out" }),
      button("+", () => this.zoom(ZOOM_STEP), "small", { "aria-label": "Zoom in" }),
      button("Fit", () => this.fit(), "small"),
    );
    element.append(this.canvas, tools, this.legend, this.spoken);
    new ResizeObserver(() => this.resize()).observe(this.canvas);
  }

  // With `listed`, the records that a decision would change are marked with what it would do.
  show(lineage, listed) {
    if (lineage !== this.lineage) {
      Object.assign(this, place(lineage), { lineage });
      this.root = this.nodes.get(lineage.root);
      this.cursor = this.nodes.get(this.cursor?.card.id);
      this.canvas.ariaLabel = `Lineage of ${count(this.nodes.size, "record")}. ${KEYS}`;
    }
    const totals = new Map();
    for (const [id, node] of this.nodes) {
      node.mark = listed?.get(id) ?? chiefMark(node.card);
      node.stressed = listed ? listed.has(id) : node === this.root;
      const { tone, label } = node.mark;
      totals.set(label, { tone, total: (totals.get(label)?.total ?? 0) + 1 });
    }
    const ties = Object.groupBy(this.links, (link) => link.kind);
    show(
      this.legend,
      [...totals].map(([label, { tone, total }]) =>
        h(`span.dot.${tone}`, `${number(total)} ${label}`),
      ),
      h("span.grow"),
      lineage.cut && h("span.error", "Only the nearest edges are shown."),
      h(
        "span.row",
        Object.entries(TIES).map(
          ([kind, label]) =>
            ties[kind] && h(`span.tie.${kind}`, `${number(ties[kind].length)} ${label}`),
        ),
      ),
    );
    this.redraw();
  }

  resize() {
    if (this.view && this.canvas.clientWidth)
      this.view.x += (this.canvas.clientWidth - this.width) / 2;
    [this.width, this.height] = [this.canvas.clientWidth || this.width, this.canvas.clientHeight];
    if (!this.width || !this.height) return;
    this.canvas.width = Math.round(this.width * devicePixelRatio);
    this.canvas.height = Math.round(this.height * devicePixelRatio);
    if (!this.view && this.fit() < READABLE_SCALE) {
      this.view.scale = 0.8;
      this.centre(this.root);
      const topmost = MARGIN - this.rows[0][0].y * this.view.scale;
      this.view.y = Math.min(this.view.y, topmost);
    }
    this.redraw();
  }

  redraw() {
    if (!this.view) return;
    this.frame ??= requestAnimationFrame(() => {
      this.frame = null;
      paint(this.canvas.getContext("2d"), this);
    });
  }

  fit() {
    const left = this.rows.reduce((x, row) => Math.min(x, row[0].x), Infinity);
    const right = this.rows.reduce((x, row) => Math.max(x, row.at(-1).x), -Infinity) + CARD.width;
    const bottom = this.rows.at(-1)[0].y + CARD.height;
    const [width, height] = [this.width - 2 * MARGIN, this.height - 2 * MARGIN];
    const scale = (this.fitting = Math.min(1.1, width / (right - left), height / bottom));
    const x = (this.width - (left + right) * scale) / 2;
    this.view = { scale, x, y: (this.height - bottom * scale) / 2 };
    this.redraw();
    return scale;
  }

  zoom(factor, x = this.width / 2, y = this.height / 2) {
    const { view } = this;
    const scale = Math.max(this.fitting / 2, Math.min(LARGEST_SCALE, view.scale * factor));
    const grown = scale / view.scale;
    this.view = { scale, x: x - (x - view.x) * grown, y: y - (y - view.y) * grown };
    this.redraw();
  }

  pan(x, y) {
    this.view.x += x;
    this.view.y += y;
    this.redraw();
  }

  onScreen(node) {
    const { x, y, scale } = this.view;
    return [x + (node.x + CARD.width / 2) * scale, y + (node.y + CARD.height / 2) * scale];
  }

  centre(node) {
    const [x, y] = this.onScreen(node);
    this.pan(this.width / 2 - x, this.height / 2 - y);
  }

  choose(node) {
    this.cursor = node;
    const [x, y] = this.onScreen(node);
    const [halfWidth, halfHeight] = [CARD.width, CARD.height].map((n) => (n * this.view.scale) / 2);
    const hidden =
      x < halfWidth || x > this.width - halfWidth || y < halfHeight || y > this.height - halfHeight;
    if (hidden) this.centre(node);
    this.spoken.textContent = this.describe(node);
    this.redraw();
  }

  describe(node) {
    if (!node) return "";
    const { card, mark } = node;
    return `${card.id}, ${kindOf(card)}, ${mark.label}: ${excerpt(card)}`;
  }

  nodeAt({ offsetX, offsetY }) {
    const [x, y] = [
      (offsetX - this.view.x) / this.view.scale,
      (offsetY - this.view.y) / this.view.scale,
    ];
    const row = this.rows.find(([first]) => first.y <= y && y <= first.y + CARD.height);
    return row?.find((node) => node.x <= x && x <= node.x + CARD.width);
  }

  press(event) {
    const at = this.cursor ?? this.root;
    const beside = (step) => this.rows[at.row][this.rows[at.row].indexOf(at) + step] ?? at;
    const nearest = (step) =>
      this.rows[at.row + step]?.reduce((a, b) =>
        Math.abs(b.x - at.x) < Math.abs(a.x - at.x) ? b : a,
      ) ?? at;
    const zoom = (factor) => this.zoom(factor, ...this.onScreen(at));
    const action = {
      ArrowLeft: () => this.choose(beside(-1)),
      ArrowRight: () => this.choose(beside(1)),
      ArrowUp: () => this.choose(nearest(-1)),
      ArrowDown: () => this.choose(nearest(1)),
      Home: () => this.choose(this.root),
      End: () => this.choose(this.rows.at(-1).at(-1)),
      Enter: () => this.onOpen(at.card.id),
      "+": () => zoom(ZOOM_STEP),
      "=": () => zoom(ZOOM_STEP),
      "-": () => zoom(1 / ZOOM_STEP),
      0: () => this.fit(),
    }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }

  // A pinch on a trackpad arrives as a wheel with the control key held.
  scroll(event) {
    event.preventDefault();
    const { deltaX, deltaY, offsetX, offsetY } = event;
    if (event.ctrlKey || event.metaKey) this.zoom(Math.exp(-deltaY / 200), offsetX, offsetY);
    else this.pan(-deltaX, -deltaY);
  }

  drag(start) {
    const gesture = new AbortController();
    const listen = (name, handler) =>
      this.canvas.addEventListener(name, handler, { signal: gesture.signal });
    let last = start;
    this.canvas.setPointerCapture(start.pointerId);
    listen("pointermove", (event) => {
      this.pan(event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    });
    listen("lostpointercapture", () => gesture.abort());
    listen("pointerup", (end) => {
      const moved = Math.hypot(end.clientX - start.clientX, end.clientY - start.clientY);
      const node = moved < CLICK_SLOP && this.nodeAt(end);
      if (node) this.onOpen(node.card.id);
    });
  }
}
