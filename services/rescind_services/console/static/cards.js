// Showing records and sessions. A card is what `describe` says of one: how it stands, and a version.

import { parse } from "./api.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { follow, load } from "./live.js";
import { kept, link, set } from "./state.js";
import { when } from "./times.js";
import { excerpt, kindOf, marks, number, plain } from "./words.js";

const IDS_A_REQUEST = 1000;
const FIRST_ROWS = 5;
const FIRST_CHARS = 500;

export async function describe(call, ids, whole = false) {
  const cards = [];
  for (let start = 0; start < ids.length; start += IDS_A_REQUEST) {
    cards.push(
      ...(await call("describe", { ids: ids.slice(start, start + IDS_A_REQUEST), whole })),
    );
  }
  return cards;
}

export const describeWhole = (call, ids) => describe(call, ids, true);

export const linkTo = (card) => link(card.record ? "records" : "sessions", card.id);
export const idLink = (id, view = "records") => h("a.id", { href: link(view, id) }, id);
export const badges = (card) =>
  marks(card).map(({ tone, label }) => h(`span.badge.${tone}`, label));

// A record within a sentence: its id at first, and its words once they are loaded.
export function mention(id) {
  const card = load(describe, [id]).value?.[0];
  if (!card) return idLink(id);
  if (card.record?.erased) return h("a", { href: linkTo(card) }, "an erased record");
  const words = excerpt(card);
  return h("a.text", { href: linkTo(card) }, `“${words.slice(0, 80)}${words[80] ? "…" : ""}”`);
}

export function about(card) {
  const { agent, owner, created_at } = card.record ?? card.session;
  return h(
    "span.row.meta",
    badges(card),
    h("span", kindOf(card)),
    h("span.text", card.sender ? `from ${card.sender.agent}` : (card.record?.source ?? agent)),
    card.record?.space && h("span", `in ${card.record.space}`),
    owner && h("span.text", `for ${owner}`),
    h("span.time", when(created_at)),
  );
}

// Its words, and what a tool answered or a slot holds.
export function gist(card) {
  const { kind, result = null, value = null, text } = card.record ?? {};
  const [sign, more] = kind === "action" ? ["→", result] : ["=", text ? value : null];
  return [
    h("span.text.clamp", excerpt(card)),
    more !== null && h("code.text.clamp.faint", `${sign} ${plain(more).slice(0, 301)}`),
  ];
}

export const row = (card, { current, remark } = {}) =>
  h(
    "li",
    { key: card.id },
    h(
      "a.item",
      { href: linkTo(card), "aria-current": current && "true" },
      gist(card),
      about(card),
      remark && h("span.meta.text", remark),
    ),
  );

// A list of any length: the first few, and the rest when they are asked for.
export function cardList(name, ids, remarkOn) {
  const state = kept(`list ${name}`, { shown: FIRST_ROWS });
  const parts = [ids.slice(0, FIRST_ROWS)];
  for (let at = FIRST_ROWS; at < Math.min(state.shown, ids.length); at += IDS_A_REQUEST) {
    parts.push(ids.slice(at, at + IDS_A_REQUEST));
  }
  const rows = (cards) =>
    h(
      "ul",
      cards.map((card) => row(card, { remark: remarkOn?.(card) })),
    );
  const left = ids.length - state.shown;
  const more =
    left > IDS_A_REQUEST
      ? `Show ${number(IDS_A_REQUEST)} more of ${number(ids.length)}`
      : `Show all ${number(ids.length)}`;
  return h(
    "div.cards",
    parts.map((part) => follow(describe, part, rows)),
    left > 0 && button(more, () => set(state, { shown: state.shown + IDS_A_REQUEST }), "link"),
  );
}

export const section = (heading, { tone = "raw", total, advice }, ...content) =>
  h(
    `section.group.${tone}`,
    { key: heading, "aria-label": heading },
    h("h3.row", h("span.grow", heading), total && h("span.badge", number(total))),
    advice && h("p.meta", advice),
    content,
  );

export const listed = (scope, heading, ids, options = {}) =>
  ids.length > 0 &&
  section(
    heading,
    { total: ids.length, ...options },
    cardList(`${scope} ${heading}`, ids, options.remarkOn),
  );

// Text or data in full, behind a button if it is long. JSON is indented, even within a string.
export function content(name, value, { data = false } = {}) {
  if (typeof value === "string" && !data && /^\s*[[{]/.test(value)) value = asJson(value);
  const isText = typeof value === "string" && !data;
  const whole = isText ? value : JSON.stringify(value, null, 2);
  const state = whole.length > FIRST_CHARS && kept(`content ${name}`, { open: false });
  const cut = state && !state.open;
  return [
    h(isText ? "p.text" : "pre.text", cut ? `${whole.slice(0, FIRST_CHARS)}…` : whole),
    state &&
      button(
        cut ? `Show all ${number(whole.length)} characters` : "Show less",
        () => set(state, { open: cut }),
        "link",
      ),
  ];
}

function asJson(text) {
  try {
    return parse(text);
  } catch {
    return text;
  }
}

// A turn as the ledger reads it. A part that is not shown, such as an image, is named.
export function message({ id, record, reading }) {
  if (record.erased) return h("p.faint", "(erased)");
  const { said, unsaid, holds, calls, results } = reading;
  const isRead = said || unsaid || holds.length || calls.length || results.length;
  if (!isRead) return content(id, record.text || record.message);
  const thinks = holds.includes("thinking");
  const unshown = Map.groupBy(
    holds.filter((kind) => !(kind === "thinking" && unsaid)),
    String,
  );
  return [
    unsaid &&
      h(
        "details.faint",
        h("summary", thinks ? "Thinking" : "What the provider did or looked up"),
        content(`${id} unsaid`, unsaid),
      ),
    results.map(({ content: result, error }, n) => [
      error && h("p.meta.error", "The tool reported an error"),
      content(`${id} result ${n}`, result),
    ]),
    said && content(id, said),
    calls.map((call, n) => [
      h("p.meta", "Calls ", h("code.text", call.tool)),
      content(`${id} call ${n}`, call.arguments),
    ]),
    unshown.size > 0 &&
      h(
        "p.row.meta",
        "Not shown:",
        [...unshown].map(([kind, all]) =>
          h("span.badge.raw", all[1] ? `${kind} × ${all.length}` : kind),
        ),
      ),
  ];
}

export const facts = (named) =>
  h(
    "dl",
    Object.entries(named).map(
      ([name, value]) =>
        value && [h("dt", { key: name }, name), h("dd.text", { key: name }, value)],
    ),
  );

export const notesOf = (notes) =>
  notes.length > 0 &&
  section(
    "Notes",
    {},
    h(
      "ul.lines",
      notes.map(({ id, text, by }) =>
        h(
          "li",
          { key: id },
          content(id, text || "(no reason given)"),
          h("p.meta.text", by ?? "unsigned"),
        ),
      ),
    ),
  );
