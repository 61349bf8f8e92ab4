// Everything that waits for an operator, a page at a time, with what can be done about it.

import { overruling } from "./calls.js";
import { about, describe, gist, linkTo } from "./cards.js";
import { button, fields, firstPage, given, pager, scroller, typing } from "./controls.js";
import { answersTo, confirm } from "./decisions.js";
import { h } from "./dom.js";
import { follow, load } from "./live.js";
import { remedies, revoke } from "./repairs.js";
import { repairRow } from "./standing.js";
import { kept, link, set } from "./state.js";
import { number, spaced, whyHeld } from "./words.js";

const QUEUES = {
  approvals: ["Approvals", "These calls wait for a person."],
  in_doubt: [
    "Actions in doubt",
    "These were let through and never settled. Find out what happened.",
  ],
  contradicted: [
    "Contradicted",
    "A person settled these, and then their tools reported otherwise.",
  ],
  irreversible: ["Irreversible", "These reached the outside world on a basis that was taken back."],
  compensations: ["Compensation owed", "Reverse each, and then say so."],
  disputes: [
    "Disputes",
    "Sources of equal authority disagree. Confirm one side or revoke the other.",
  ],
  doubts: [
    "Memories in doubt",
    "These saw something that was taken back, and nothing shows that they used it. Revoke those that did, and then give back the rest.",
  ],
  quarantined: [
    "In quarantine",
    "These used something that was taken back, or were refused. No agent is served them.",
  ],
  sessions: ["Tainted sessions", "These saw something that was taken back, and cannot go on."],
  approved: [
    "Approved, not yet run",
    "An approval can be withdrawn until its agent makes the call.",
  ],
  suspended: ["Suspended", "An operator paused these memories."],
};
// These are where an operator put them, and wait for nobody.
const AT_REST = ["approved", "suspended"];
const SIZES = ["50", "250", "1000"].map((size) => [size, size]);
// The repairs that are offered above one page of a queue.
const MOST_REPAIRS = 3;

// The ledger has one list for what is in doubt and the rest of what is in quarantine.
const listOf = (name) =>
  ["doubts", "quarantined"].includes(name)
    ? { only: "quarantined", in_doubt: name === "doubts" }
    : { only: name };

function isIn(name, { waits, record }) {
  const { only, in_doubt } = listOf(name);
  return waits.includes(only) && (in_doubt === undefined || in_doubt === record.in_doubt);
}

async function fetchCounts(call) {
  const { counts } = await call("get_pending", { limit: 0 });
  const doubted = counts.quarantined && (await call("get_pending", { limit: 0, in_doubt: true }));
  const doubts = doubted ? doubted.counts.quarantined : 0;
  return { ...counts, doubts, quarantined: Math.max(counts.quarantined - doubts, 0) };
}

async function fetchPage(call, { name, filters, ...page }) {
  await typing(filters);
  const list = listOf(name);
  const pending = await call("get_pending", { ...filters, ...list, ...page });
  const listed = pending[list.only];
  const others = name === "disputes" ? listed.map((record) => record.cause).filter(Boolean) : [];
  const cards = await describe(call, [...listed.map(({ id }) => id), ...others]);
  return {
    cards: cards.slice(0, listed.length),
    holders: new Map(cards.slice(listed.length).map((card) => [card.id, card])),
    total: pending.counts[list.only],
    cursor: pending.cursor,
  };
}

const waitingIn = (counts) =>
  Object.keys(QUEUES).filter((name) => counts[name] && !AT_REST.includes(name));

export function pendingBadge() {
  const counts = load(fetchCounts).value ?? {};
  const total = waitingIn(counts).reduce((sum, name) => sum + counts[name], 0);
  return total > 0 && [" ", h("span.badge.quarantined", number(total))];
}

// A queue that the address names stays on show. Otherwise one stays for as long as it has rows,
// and then gives way to the first that has some.
export const pendingView = (named) =>
  follow(fetchCounts, undefined, (counts) => {
    const place = kept("pending");
    if (Object.hasOwn(QUEUES, named)) place.name = named;
    else if (!waitingIn(counts).includes(place.name)) place.name = waitingIn(counts)[0];
    const tab = ([name, [label]]) =>
      h(
        "a.row.nowrap",
        { href: link("pending", name), "aria-current": name === place.name && "page" },
        h("span.grow", label),
        counts[name] > 0 &&
          h(
            AT_REST.includes(name) ? "span.badge.raw" : "span.badge.quarantined",
            number(counts[name]),
          ),
      );
    return h(
      "div.queue",
      h("nav.queues", { "aria-label": "Queues" }, Object.entries(QUEUES).map(tab)),
      place.name ? queue(place.name) : h("p.empty", "Nothing is waiting for you."),
    );
  });

function queue(name) {
  const state = kept(`pending ${name}`, { filters: {}, size: "50", trail: [], ticked: new Set() });
  // A selection lasts across pages. It ends with the filters, which might otherwise hide part of it.
  const field = fields(state.filters, () => Object.assign(firstPage(state), { ticked: new Set() }));
  const [heading, advice] = QUEUES[name];
  const question = {
    name,
    filters: given(state.filters),
    limit: Number(state.size),
    after: state.trail.at(-1) ?? 0,
  };
  return h(
    "section.panel.card",
    { key: name, "aria-label": heading },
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
function buttons(name, cards) {
  const { only } = listOf(name);
  const [first, ...rest] = cards.map((card) => (isIn(name, card) ? answersTo(only, card) : []));
  return [
    first.filter((d) => rest.every((others) => others.includes(d))).map((d) => d(cards, "small")),
    ["disputes", "quarantined", "suspended"].includes(only) && revoke(cards, "small"),
  ];
}

// These take a whole repair and not a selection, so they stand apart from the rows.
function repairsBehind(name, cards) {
  const taints = new Map(cards.flatMap((card) => card.taints.map((taint) => [taint.id, taint])));
  const options = { doubts: name === "doubts", style: "small" };
  return (
    ["doubts", "quarantined", "sessions"].includes(name) &&
    taints.size > 0 &&
    h(
      "div.stack.behind",
      [...taints.values()]
        .slice(0, MOST_REPAIRS)
        .map((taint) => repairRow(taint, remedies(taint, [], options))),
      taints.size > MOST_REPAIRS &&
        h(
          "a",
          { href: link("repairs") },
          `And ${number(taints.size - MOST_REPAIRS)} more, under Repairs`,
        ),
    )
  );
}

// The ticked cards on this page, and those on others that still wait. Null until those are known.
function selection({ ticked }, name, cards) {
  const away = [...ticked.difference(new Set(cards.map(({ id }) => id)))];
  const others = away.length ? load(describe, away).value : [];
  const here = cards.filter(({ id }) => ticked.has(id));
  return { here, elsewhere: others?.filter((card) => isIn(name, card)) ?? null };
}

function tasks(state, { name, filters, after }, { cards, holders, total, cursor }) {
  const { here, elsewhere } = selection(state, name, cards);
  const chosen = elsewhere ? [...elsewhere, ...here] : [];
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
    const holder = name === "disputes" && holders.get(card.record.cause);
    const its = [confirm, revoke].map((decision) => holder && decision([holder], "small"));
    return h(
      "li.task",
      { key: card.id },
      tick("Select", [card], state.ticked.has(card.id)),
      h(
        "div.columns",
        side(card, buttons(name, [card]), holder && "Challenger"),
        holder && side(holder, its, "Holder"),
      ),
    );
  };
  const nothing = Object.keys(filters).length ? "Nothing here matches." : "Nothing waits here.";
  return [
    repairsBehind(name, cards),
    cards.length + chosen.length > 0 &&
      h(
        "div.row.tally",
        { role: "toolbar", "aria-label": "Selection" },
        tick("Select this page", cards, here.length > 0 && here.length === cards.length),
        h(
          "span.meta.grow",
          chosen.length ? `${number(chosen.length)} selected` : "Select this page",
          elsewhere?.length > 0 && `, ${number(elsewhere.length)} of them on other pages`,
        ),
        chosen.length > 0 && [
          button("Clear", () => set(state, { ticked: new Set() }), "small.quiet"),
          buttons(name, chosen),
        ],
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
  const { reason, hold, overrules = [], grounds = {} } = card.record ?? {};
  const ungrounded = Object.keys(grounds).filter((path) => !grounds[path]);
  const taint = card.taints.at(-1);
  const remarks = [
    !role &&
      (taint
        ? `Reached by a repair${taint.note ? `: ${taint.note}` : ""}`
        : reason && `Refused as ${spaced(reason)}`),
    taint && whyHeld(hold),
    overrules.length > 0 && `Approving overrules the gate. ${overruling(card.record)}`,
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
