// The repairs that have been made, newest first, and what each reached.

import { describe, listed } from "./cards.js";
import { arrowKeys, pager, scroller } from "./controls.js";
import { h } from "./dom.js";
import { follow } from "./live.js";
import { deedOf, remedies, saveReceipt, taintLine } from "./repairs.js";
import { receiptReport, repairReport } from "./reports.js";
import { kept, link } from "./state.js";
import { when } from "./times.js";
import { count, excerpt, whyHeld } from "./words.js";

const PAGE = 50;

async function fetchRepairs(call, after) {
  const { items, cursor } = await call("list_repairs", { after, limit: PAGE });
  const firsts = await describe(
    call,
    items.flatMap(({ roots }) => roots.slice(0, 1)),
  );
  return { items, cursor, cards: new Map(firsts.map((card) => [card.id, card])) };
}

async function fetchRepair(call, id) {
  const repair = await call("describe_repair", { id });
  const erases = repair.taint.cause === "erased";
  return { ...repair, receipt: erases && (await call("get_receipt", { id })) };
}

const badges = (taint) => [
  h(
    `span.badge.${taint.correction ? "committed" : taint.cause === "quarantined" ? "quarantined" : "revoked"}`,
    deedOf(taint).toLowerCase(),
  ),
  taint.undone && h("span.badge.superseded", "undone"),
];

function row(taint, cards) {
  const { id, roots, named, by, time, note, reference } = taint;
  const first = named ? excerpt(cards.get(roots[0])) : "(sessions or grants)";
  return h(
    "li",
    { key: id },
    h(
      "a.item",
      { href: link("repairs", id) },
      h(
        "span.text.clamp",
        first,
        named > 1 && h("span.faint", ` and ${count(named - 1, "other")}`),
      ),
      h(
        "span.row.meta",
        badges(taint),
        h("span.id", id),
        by && h("span.text", `by ${by}`),
        h("span", when(time)),
      ),
      (note ?? reference) && h("span.meta.text.clamp", note ?? reference),
    ),
  );
}

export function repairsView(id) {
  if (id) return follow(fetchRepair, id, repairPage);
  const state = kept("repairs", { trail: [] });
  return h(
    "div.panel.card.sheet",
    { onkeydown: arrowKeys },
    h(
      "div.filters",
      h("h1", "Repairs"),
      h("p.faint", "Each revocation, correction and erasure, with what it reached."),
    ),
    follow(fetchRepairs, state.trail.at(-1) ?? 0, ({ items, cursor, cards }) => [
      scroller(state, "Repairs", [
        items.map((taint) => row(taint, cards)),
        !items.length &&
          h(
            "li.empty",
            cursor ? "None here. Turn the page for older ones." : "Nothing has been taken back.",
          ),
      ]),
      pager(state, cursor, `Page ${state.trail.length + 1}, newest first`),
    ]),
  );
}

function repairPage({ taint, reached, in_doubt, receipt }) {
  const { id } = taint;
  return h(
    "div.panel.card.sheet",
    { key: id },
    h(
      "div.stack.filters",
      h("div.row", h("h1", receipt ? "Receipt for an erasure" : "Repair"), badges(taint)),
      h("p", { role: "note" }, taintLine(taint)),
      h(
        "div.row",
        receipt && saveReceipt(receipt),
        remedies(taint, [], { doubts: in_doubt.length > 0 }),
      ),
    ),
    h(
      "div.scroller.report.stack",
      listed(id, "Still in doubt", in_doubt, {
        tone: "tentative",
        remarkOn: ({ record }) => whyHeld(record.hold),
      }),
      h("h2", "What it reached at the time"),
      receipt ? receiptReport(receipt, id) : repairReport(reached, id),
    ),
  );
}
