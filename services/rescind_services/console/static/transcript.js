// One session's turns. If it was rebuilt, they stand beside the turns that it had before.

import { about, badges, describeWhole, idLink, message } from "./cards.js";
import { button } from "./controls.js";
import { answersTo } from "./decisions.js";
import { h } from "./dom.js";
import { follow } from "./live.js";
import { repairs } from "./standing.js";
import { kept, set } from "./state.js";
import { count, kindOf, number, when } from "./words.js";

const PAGE = 100;
// Rows that lead up to the place at which the page opens.
const LEAD = 10;
const LEGEND = [
  ["raw", "the same in both"],
  ["quarantined", "tainted"],
  ["tentative", "left out"],
  ["action_safe", "new"],
];

export const transcriptView = (id) =>
  follow(describeWhole, [id], ([card]) =>
    card && !card.record ? transcript(card) : h("p.empty", "There is no such session."),
  );

// Rows of `[before, after]`. A turn that was kept has one id in both, and so one row.
function align(before, after) {
  const places = new Map(after.map((id, place) => [id, place]));
  const rows = [];
  let [dropped, next] = [[], 0];
  const differ = (added) => {
    const length = Math.max(dropped.length, added.length);
    for (let n = 0; n < length; n += 1) rows.push([dropped[n], added[n]]);
  };
  for (const id of before) {
    if (places.get(id) >= next) {
      differ(after.slice(next, places.get(id)));
      rows.push([id, id]);
      [dropped, next] = [[], places.get(id) + 1];
    } else dropped.push(id);
  }
  differ(after.slice(next));
  return rows;
}

function transcript(card) {
  const { session, turns, turns_before } = card;
  const { rebuilt } = session;
  const rows = rebuilt ? align(turns_before, turns) : turns.map((id) => [id]);
  const parting = rebuilt ? rows.findIndex(([before, after]) => before !== after) : -1;
  const opening = Math.max(0, parting < 0 ? rows.length - PAGE : parting - LEAD);
  const state = kept(`transcript ${card.id} ${rebuilt?.id}`, { start: opening });
  const shown = rows.slice(state.start, state.start + PAGE);
  const end = state.start + shown.length;
  const turn = (start) => set(state, { start: Math.max(0, start) });
  const draw = (cards) => {
    const byId = new Map(cards.map((each) => [each.id, each]));
    const line = (ids, n) =>
      pair(
        ids.map((id) => byId.get(id)),
        state.start + n === parting,
      );
    return h(
      "ol.scroller",
      { key: state.start, "aria-label": "Turns" },
      shown.length ? shown.map(line) : h("li.empty", "No turns."),
    );
  };
  return h(
    "div.panel.card.sheet",
    { key: card.id },
    h(
      "div.stack.filters",
      h(
        "div.row",
        h("h1.text.grow", session.name),
        card.waits.flatMap((list) => answersTo(list, card)).map((d) => d([card])),
      ),
      about(card),
      session.failure && h("p.error.text", `Last attempt: ${session.failure}`),
      card.taints.length > 0 && h("div.standing.stack.quarantined", repairs(card)),
      rebuilt && h("p.faint.text", certificate(rebuilt)),
    ),
    rebuilt && h("div.columns.tally", h("h2", "Before the rebuild"), h("h2", "After")),
    follow(describeWhole, [...new Set(shown.flat().filter(Boolean))], draw),
    h(
      "footer.pager.row",
      h(
        "span.row.meta.grow",
        { "aria-label": "Legend" },
        rebuilt && LEGEND.map(([tone, label]) => h(`span.dot.${tone}`, label)),
      ),
      h(
        "span.meta",
        rows.length > 0 && `${number(state.start + 1)}–${number(end)} of ${number(rows.length)}`,
      ),
      state.start > 0 && button("Earlier", () => turn(state.start - PAGE), "small"),
      end < rows.length && button("Later", () => turn(end), "small"),
    ),
  );
}

function pair(cards, parts) {
  const same = cards.length === 1 || cards[0] === cards[1];
  const cell = (card, side) => {
    if (!card) return h("div.turn.absent");
    const changed = same ? "raw" : ["tentative", "action_safe"][side];
    const tone = card.record.state === "raw" ? changed : "quarantined";
    return h(
      `div.turn.stack.${tone}`,
      h("span.row.meta", h("b.grow", kindOf(card)), badges(card), idLink(card.id)),
      message(card),
    );
  };
  const mounted = parts && ((row) => row.scrollIntoView({ block: "center" }));
  return h(
    parts ? "li.columns.parting" : "li.columns",
    {
      key: cards.map((card) => card?.id).join(),
      mounted,
      "aria-label": parts && "Where they part",
    },
    cards.map(cell),
  );
}

function certificate(rebuilt) {
  const facts = [
    `${count(rebuilt.first_tainted_turn, "turn")} untouched`,
    `${number(rebuilt.turns_generated)} generated anew`,
    `${count(rebuilt.calls_replayed, "call")} replayed`,
    `${number(rebuilt.calls_withheld)} not run`,
    rebuilt.tokens_reused > 0 && `${count(rebuilt.tokens_reused, "token")} reused`,
  ];
  const by = rebuilt.model ? ` by ${rebuilt.model}` : "";
  return `Rebuilt ${when(rebuilt.time)}${by}: ${facts.filter(Boolean).join(", ")}.`;
}
