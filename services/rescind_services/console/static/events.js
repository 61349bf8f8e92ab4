// The log, a stretch of entries at a time. It holds ids and states, and no content.

import { idLink } from "./cards.js";
import { button, fields, scroller } from "./controls.js";
import { h } from "./dom.js";
import { follow, head } from "./live.js";
import { kept, set } from "./state.js";
import { when } from "./times.js";
import { count, number, spaced } from "./words.js";

const ENTRIES = 50;
// One entry may hold a batch of thousands.
const FIRST_EVENTS = 12;
const IDS_SHOWN = 5;
// Of the many fields of a record or a repair, those that an operator follows.
const FIELDS =
  "kind tool state outcome approval reason cause hold grounds agent source name setting".split(" ");
const ID_LISTS =
  "roots revoked quarantined in_doubt restored compensations irreversible records about".split(" ");
const ABOUT_A_RECORD =
  /^(recorded|moved|reached|cleared|spared|weighed|confirmed|disputed|declassified|narrowed|suspended|approval_changed|action_.*)$/;
const ABOUT_A_SESSION = /^(session_(opened|shared|tainted|cleared|warned)|rebuild_failed)$/;
// The ledger's own bookkeeping, which other events sum up.
const BOOKKEEPING =
  /^(answered|reached|recounted|weighed|action_leased|deed_tagged|cascade_.*|healing_stepped)$/;

// An event carries the new value, so its type alone does not say which way things went.
function title({ type, data }) {
  if (type === "disputed" && !data.disputed) return "dispute ended";
  if (type === "suspended" && !data.suspended) return "resumed";
  if (type === "action_flagged")
    return data.contradicted ? "contradicted" : "contradiction acknowledged";
  if (type !== "healing_changed") return spaced(type);
  return `${data.clear ? "healing" : "undoing"} ${data.done ? "ended" : "under way"}`;
}

// The entries up to `pinned`, or up to the head.
async function fetchEvents(call, pinned) {
  const last = pinned ?? head();
  const first = Math.max(last - ENTRIES, 0) + 1;
  let events = [];
  for (let after = first - 1; after < last;) {
    const page = await call("list_events", { after, limit: 200 });
    if (page.cursor === after) break;
    [events, after] = [events.concat(page.items), page.cursor];
  }
  return {
    first,
    last,
    entries: Map.groupBy(
      events.filter(({ seq }) => seq <= last),
      ({ seq }) => seq,
    ),
  };
}

export function eventsView() {
  const state = kept("events", {
    pinned: null,
    frozen: null,
    bookkeeping: false,
    opened: new Set(),
  });
  const pin = (pinned) => set(state, { pinned, frozen: null, scrolled: 0, trail: [pinned] });
  const paused = state.pinned !== null;
  // Entries never change, so a pause keeps those on show, and with them the operator's place.
  const freeze = (frozen) => set(state, { pinned: frozen.last, frozen });
  const draw = ({ first, last, entries }) => [
    h(
      "div.row.tally",
      h(
        "span.meta.grow",
        `Entries ${number(first)}–${number(last)}, newest first.`,
        paused && ` Paused, with ${count(head() - last, "newer entry", "newer entries")}.`,
      ),
      button("Newer", () => pin(Math.min(last + ENTRIES, head())), "small", {
        disabled: !paused || last >= head(),
      }),
      button("Older", () => pin(first - 1), "small", { disabled: first === 1 }),
      button(
        paused ? "Follow" : "Pause",
        () => (paused ? pin(null) : freeze({ first, last, entries })),
        "small",
        { key: "pause" },
      ),
    ),
    scroller(
      state,
      "Events",
      [...entries].reverse().map((each) => entry(state, ...each)),
    ),
  ];
  return h(
    "div.panel.card.sheet",
    h(
      "div.row.filters",
      h("h1.grow", "Events"),
      fields(state).tick("bookkeeping", "Show the ledger's bookkeeping"),
    ),
    state.frozen ? draw(state.frozen) : follow(fetchEvents, state.pinned, draw),
  );
}

function entry(state, seq, all) {
  const events = all.filter(({ type }) => state.bookkeeping || !BOOKKEEPING.test(type));
  const shown = state.opened.has(seq) ? events : events.slice(0, FIRST_EVENTS);
  const open = () => set(state, { opened: state.opened.add(seq) });
  return h(
    "li.entry",
    { key: seq },
    h("span.id.faint", String(seq)),
    h("span.meta", when(all[0].time)),
    h(
      "div",
      shown.map(line),
      !events.length && h("span.meta", "bookkeeping only"),
      shown.length < events.length &&
        button(`Show all ${number(events.length)} events`, open, "link"),
    ),
  );
}

function line(event) {
  const { type } = event;
  const data = { ...event.data.deed, ...event.data };
  const ids = (name) => [
    h("span", `${spaced(name)}:`),
    data[name].slice(0, IDS_SHOWN).map((id) => idLink(id)),
    data[name].length > IDS_SHOWN && h("span", `and ${number(data[name].length - IDS_SHOWN)} more`),
  ];
  return h(
    "div.event",
    h("h3", title(event)),
    h(
      "span.row.meta",
      data.id && ABOUT_A_RECORD.test(type) && idLink(data.id),
      ABOUT_A_SESSION.test(type) && idLink(data.id, "sessions"),
      FIELDS.filter((name) => data[name]).map((name) => h("span.text", `${name}: ${data[name]}`)),
      ID_LISTS.filter((name) => data[name]?.length).map(ids),
      typeof data.session === "string" && [h("span", "session:"), idLink(data.session, "sessions")],
    ),
  );
}
