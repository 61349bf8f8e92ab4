// Everything that waits for an operator, a page at a time, with what can be done about it.

import { about, describe, gist, linkTo } from "./cards.js";
import { fields, firstPage, given, pager, scroller, typing } from "./controls.js";
import { answersTo, confirm } from "./decisions.js";
import { h } from "./dom.js";
import { follow, load } from "./live.js";
import { heal, revoke } from "./repairs.js";
import { kept, link, set } from "./state.js";
import { number, spaced } from "./words.js";

const HEADINGS = {
  approvals: ["Approvals", "These calls wait for a person."],
  in_doubt: ["In doubt", "These were let through and never settled. Find out what happened."],
  irreversible: ["Irreversible", "These reached the outside world on a basis that was taken back."],
  compensations: ["Compensation owed", "Reverse each, and then say so."],
  disputes: [
    "Disputes",
    "Sources of equal authority disagree. Confirm one side or revoke the other.",
  ],
  quarantined: ["In quarantine", "No agent is served these. Heal first: it clears many at once."],
  sessions: ["Tainted sessions", "These saw something that was taken back, and cannot go on."],
  suspended: ["Suspended", "An operator paused these memories."],
};
const SIZES = ["50", "250", "1000"].map((size) => [size, size]);

const fetchCounts = async (call) => (await call("get_pending", { limit: 0 })).counts;

async function fetchPage(call, { filters, ...page }) {
  await typing(filters);
  const pending = await call("get_pending", { ...filters, ...page });
  const listed = pending[page.only];
  const others =
    page.only === "disputes" ? listed.map((record) => record.cause).filter(Boolean) : [];
  const cards = await describe(call, [...listed.map(({ id }) => id), ...others]);
  return {
    cards: cards.slice(0, listed.length),
    holders: new Map(cards.slice(listed.length).map((card) => [card.id, card])),
    total: pending.counts[page.only],
    cursor: pending.cursor,
  };
}

// A suspended memory is where an operator put it, and waits for nobody.
export function pendingBadge() {
  const { suspended, ...counts } = load(fetchCounts).value ?? {};
  const total = Object.values(counts).reduce((a, b) => a + b, 0);
  return total > 0 && [" ", h("span.badge.quarantined", number(total))];
}

export const pendingView = (named) =>
  follow(fetchCounts, undefined, (counts) => {
    const place = kept("pending");
    if (Object.hasOwn(HEADINGS, named)) place.heading = named;
    place.heading ??= Object.keys(HEADINGS).find((name) => counts[name]);
    const tab = ([name, [label]]) =>
      h(
        "a.row.nowrap",
        { href: link("pending", name), "aria-current": name === place.heading && "page" },
        h("span.grow", label),
        counts[name] > 0 && h("span.badge.quarantined", number(counts[name])),
      );
    return h(
      "div.queue",
      h("nav.queues", { "aria-label": "Queues" }, Object.entries(HEADINGS).map(tab)),
      place.heading ? queue(place.heading) : h("p.empty", "Nothing is waiting for you."),
    );
  });

function queue(only) {
  const state = kept(`pending ${only}`, { filters: {}, size: "50", trail: [], ticked: new Set() });
  const field = fields(state.filters, () => firstPage(state));
  const [heading, advice] = HEADINGS[only];
  const question = {
    only,
    filters: given(state.filters),
    limit: Number(state.size),
    after: state.trail.at(-1) ?? 0,
  };
  return h(
    "section.panel.card",
    { key: only, "aria-label": heading },
    h(
      "div.stack.filters",
      h("div", h("h1", heading), h("p.faint", advice)),
      h(
        "div.fields",
        field.text("containing", "Words", { type: "search" }),
        field.text("written_by", "Agent"),
        field.text("owner", "Owner"),
        fields(state, () => firstPage(state)).choice("size", "Rows a page", SIZES),
      ),
    ),
    follow(fetchPage, question, (page) => tasks(state, question, page)),
  );
}

// The buttons that fit every one of some cards.
function buttons(only, cards) {
  const [first, ...rest] = cards.map((card) =>
    card.waits.includes(only) ? answersTo(only, card) : [],
  );
  const taint = cards[0].taints.find(({ id }) =>
    cards.every((c) => c.taints.some((t) => t.id === id)),
  );
  return [
    ["quarantined", "sessions"].includes(only) && taint && heal(taint, cards, "small"),
    first.filter((d) => rest.every((others) => others.includes(d))).map((d) => d(cards, "small")),
    ["disputes", "quarantined", "suspended"].includes(only) && revoke(cards, "small"),
  ];
}

function tasks(state, { only, filters, after }, { cards, holders, total, cursor }) {
  const chosen = cards.filter(({ id }) => state.ticked.has(id));
  const tick = (label, some, checked) =>
    h("input", {
      type: "checkbox",
      "aria-label": label,
      checked,
      oninput() {
        const ids = new Set(some.map(({ id }) => id));
        set(state, { ticked: checked ? state.ticked.difference(ids) : state.ticked.union(ids) });
      },
    });
  const task = (card) => {
    const holder = only === "disputes" && holders.get(card.record.cause);
    const its = [confirm, revoke].map((decision) => holder && decision([holder], "small"));
    return h(
      "li.task",
      { key: card.id },
      tick("Select", [card], state.ticked.has(card.id)),
      h(
        "div.columns",
        side(card, buttons(only, [card]), holder && "Challenger"),
        holder && side(holder, its, "Holder"),
      ),
    );
  };
  const nothing = Object.keys(filters).length ? "Nothing here matches." : "Nothing waits here.";
  return [
    cards.length > 0 &&
      h(
        "div.row.tally",
        { role: "toolbar", "aria-label": "Selection" },
        tick("Select this page", cards, chosen.length === cards.length),
        h(
          "span.meta.grow",
          chosen.length ? `${number(chosen.length)} selected` : "Select this page",
        ),
        chosen.length > 0 && buttons(only, chosen),
      ),
    scroller(state, "Waiting", [
      cards.map(task),
      !cards.length && h("li.empty", after && total ? "The rest are on earlier pages." : nothing),
    ]),
    total + after > 0 &&
      pager(
        state,
        cursor,
        `Page ${state.trail.length + 1}: ${number(cards.length)} of ${number(total)}, oldest first`,
      ),
  ];
}

function side(card, decisions, role) {
  const { reason, grounds = {} } = card.record ?? {};
  const ungrounded = Object.keys(grounds).filter((path) => !grounds[path]);
  const taint = card.taints.at(-1);
  const remarks = [
    !role &&
      (taint
        ? `Reached by a repair${taint.note ? `: ${taint.note}` : ""}`
        : reason && `Refused as ${spaced(reason)}`),
    ungrounded.length > 0 && `No ground for ${ungrounded.join(", ")}`,
    !card.record && card.session.failure && `Last attempt: ${card.session.failure}`,
  ];
  return h(
    role ? "div.side.opposed" : "div.side",
    { key: card.id, role: role && "group", "aria-label": role },
    h(
      "a.item",
      { href: linkTo(card) },
      role && h("h3.meta", role),
      gist(card),
      about(card),
      remarks.map((remark) => remark && h("span.meta.text.clamp", remark)),
    ),
    h("div.row", decisions),
  );
}
