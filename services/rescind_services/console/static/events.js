// The log as it is written. It holds ids and states, and no content.

import { button, fill, h } from "./dom.js";
import { idLink, number, spaced } from "./words.js";

const ENTRIES_BACK = 50;
const EVENTS_KEPT = 300;
const IDS_SHOWN = 5;
// Of the many fields of a record or a repair, those that an operator follows.
const FIELDS = "kind tool state outcome reason cause agent writer source name setting".split(" ");
const ID_LISTS = "roots revoked quarantined restored compensations irreversible records".split(" ");
const ABOUT_A_RECORD =
  /^(recorded|moved|reached|confirmed|disputed|declassified|narrowed|suspended|action_settled|action_acknowledged)$/;

// The ledger's own bookkeeping, which other events sum up.
const UNLISTED = new Set(["answered", "reached", "cascade_stepped", "cascade_advanced"]);

export class Feed extends EventTarget {
  constructor(space, head) {
    super();
    const stopping = new AbortController();
    this.stop = () => stopping.abort();
    this.events = [];
    space.follow(Math.max(head - ENTRIES_BACK, 0), {
      signal: stopping.signal,
      onConnected: (detail) => this.dispatchEvent(new CustomEvent("connection", { detail })),
      onEvents: (events) => {
        const listed = events.filter((event) => !UNLISTED.has(event.type));
        this.events = [...this.events, ...listed].slice(-EVENTS_KEPT);
        this.dispatchEvent(new Event("events"));
      },
    });
  }
}

export function eventsView(space, feed) {
  const list = h("ol.card", { "aria-label": "Events" });
  const rows = new WeakMap();
  let paused = false;

  function row({ seq, index, time, type, data }) {
    const ids = (name) =>
      h(
        "span.row",
        `${name}:`,
        data[name].slice(0, IDS_SHOWN).map((id) => idLink(space, id)),
        data[name].length > IDS_SHOWN && `and ${number(data[name].length - IDS_SHOWN)} more`,
      );
    return h(
      "li.item.event",
      h("span.id.faint", `${seq}.${index}`),
      h("span.meta", new Date(time).toLocaleTimeString(undefined, { hour12: false })),
      h("h3", spaced(type)),
      h(
        "span.row.meta",
        ABOUT_A_RECORD.test(type) && data.id && idLink(space, data.id),
        FIELDS.filter((name) => data[name]).map((name) => h("span.text", `${name}: ${data[name]}`)),
        ID_LISTS.filter((name) => data[name]?.length).map(ids),
        typeof data.session === "string" &&
          h("a", { href: space.link("sessions", data.session) }, "session"),
      ),
    );
  }

  // The list also holds still while the keyboard is in it.
  function draw() {
    if (paused || list.contains(document.activeElement)) return;
    for (const event of feed.events) if (!rows.has(event)) rows.set(event, row(event));
    fill(list, feed.events.map((event) => rows.get(event)).reverse());
  }

  const pause = button("Pause", () => {
    paused = !paused;
    fill(pause, paused ? "Resume" : "Pause");
    draw();
  });
  feed.addEventListener("events", draw);
  return {
    element: h("div.page.stack", h("div.row", h("h1.grow", "Events"), pause), list),
    show: draw,
    leave: () => feed.removeEventListener("events", draw),
  };
}
