// One session's turns. If it was rebuilt, they stand beside the turns that it had before.

import { about, badges, describeWhole, idLink, message } from "./cards.js";
import { button } from "./controls.js";
import { answersTo } from "./decisions.js";
import { h } from "./dom.js";
import { follow } from "./live.js";
import { repairs } from "./standing.js";
import { kept, link, set } from "./state.js";
import { when } from "./times.js";
import { count, kindOf, number, rebuiltAs } from "./words.js";

const PAGE = 100;
// Rows that lead up to the place at which the page opens.
const LEAD = 10;
// A list that is scrolled to within this many pixels of its end stays at its end.
const END_SLOP = 40;
const LEGEND = [
  ["raw", "the same in both"],
  ["quarantined", "tainted"],
  ["tentative", "left out"],
  ["action_safe", "new"],
];

// `start` is the first row on show, or Infinity to follow the end. It is chosen at the first load.
const placeIn = (id) => kept(`transcript ${id}`, { start: null, turned: 0 });

async function fetchTranscript(call, { id }) {
  const state = placeIn(id);
  const [card] = await describeWhole(call, [id]);
  if (!card || card.record) return null;
  const { turns, turns_before, turns_after } = card;
  const compared = align(turns_before, turns_after);
  const since = [...new Set(turns).difference(new Set(turns_after))];
  const rows = [...compared, ...since.map((turn) => [turn])];
  const parting = compared.findIndex(([before, after]) => before !== after);
  const last = Math.max(0, rows.length - PAGE);
  if (state.start === null) {
    const atParting = parting >= 0 && !since.length;
    const opening = Math.max(0, parting - LEAD);
    Object.assign(state, {
      start: atParting && opening < last ? opening : Infinity,
      atEnd: !atParting,
    });
  }
  const start = Math.min(state.start, last);
  const ids = new Set(
    rows
      .slice(start, start + PAGE)
      .flat()
      .filter(Boolean),
  );
  const cards = new Map((await describeWhole(call, [...ids])).map((each) => [each.id, each]));
  return { card, rows, start, cards, parting, firstSince: compared.length };
}

export const transcriptView = (id) =>
  follow(fetchTranscript, { id, turned: placeIn(id).turned }, (loaded) =>
    loaded ? transcript(placeIn(id), loaded) : h("p.empty", "There is no such session."),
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

function transcript(state, loaded) {
  const { card, rows, start, parting } = loaded;
  const { session } = card;
  const { rebuilt } = session;
  const end = Math.min(start + PAGE, rows.length);
  const turn = (to, atEnd = false) =>
    set(state, {
      start: to + PAGE >= rows.length ? Infinity : Math.max(0, to),
      atEnd,
      turned: state.turned + 1,
    });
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
      session.guests.length > 0 && h("p.meta.text", `Shared with ${session.guests.join(", ")}`),
      session.failure && h("p.error.text", `Last attempt: ${session.failure}`),
      card.taints.length > 0 && h("div.standing.stack.quarantined", repairs(card)),
      rebuilt && h("p.faint.text", certificate(rebuilt)),
    ),
    start < loaded.firstSince &&
      h("div.columns.tally", h("h2", "Before the rebuild"), h("h2", "After")),
    turnList(state, loaded),
    h(
      "footer.pager.row",
      h(
        "span.row.meta.grow",
        { "aria-label": "Legend" },
        start < loaded.firstSince && LEGEND.map(([tone, label]) => h(`span.dot.${tone}`, label)),
      ),
      h(
        "span.meta",
        rows.length > 0 && `${number(start + 1)}–${number(end)} of ${number(rows.length)}`,
      ),
      parting >= 0 &&
        (parting < start || parting >= end) &&
        button("To the rebuild", () => turn(parting - LEAD), "small"),
      start > 0 && button("Earlier", () => turn(start - PAGE), "small"),
      end < rows.length && [
        button("Later", () => turn(end), "small"),
        button("Latest", () => turn(Infinity, true), "small"),
      ],
    ),
  );
}

function turnList(state, { card, rows, start, cards, parting, firstSince }) {
  const current = new Set(card.turns);
  const cell = (ids, side) => {
    const turn = cards.get(ids[side]);
    if (!turn) return h("div.turn.absent");
    const changed =
      ids.length === 1 || ids[0] === ids[1] ? "raw" : ["tentative", "action_safe"][side];
    const { record, sender } = turn;
    return h(
      `div.turn.stack.${record.state === "raw" ? changed : "quarantined"}`,
      h(
        "span.row.meta",
        h(
          "span.row.grow",
          h("b", kindOf(turn)),
          sender &&
            h(
              "a.text",
              { href: link("sessions", sender.id) },
              `from ${sender.agent} in ${sender.name}`,
            ),
          card.session.guests.length > 0 && h("span.text", `by ${record.agent}`),
        ),
        side === 1 && !current.has(turn.id) && h("span.badge.superseded", "removed since"),
        badges(turn),
        idLink(turn.id),
      ),
      message(turn),
    );
  };
  const line = (ids, n) => {
    const [parts, isLast] = [start + n === parting, start + n === rows.length - 1];
    const mounted = (row) => {
      if (state.atEnd ? isLast : parts)
        row.scrollIntoView({ block: state.atEnd ? "end" : "center" });
    };
    return [
      card.session.rebuilt &&
        start + n === firstSince &&
        h("li.since.tally.row", h("h2", "Since the rebuild")),
      h(
        parts ? "li.columns.parting" : "li.columns",
        { key: ids.join(), mounted, "aria-label": parts && "Where they part" },
        ids.map((_, side) => cell(ids, side)),
      ),
    ];
  };
  const onscroll = ({ target: { scrollTop, scrollHeight, clientHeight } }) =>
    (state.atEnd = scrollHeight - scrollTop - clientHeight < END_SLOP);
  return h(
    "ol.scroller",
    { "aria-label": "Turns", onscroll },
    rows.length ? rows.slice(start, start + PAGE).map(line) : h("li.empty", "No turns."),
  );
}

function certificate(rebuilt) {
  const [how, time] = [rebuiltAs(rebuilt), when(rebuilt.time)];
  if (how === "trimmed")
    return `Trimmed ${time}: its oldest turns had reached their retention age.`;
  if (how === "rewound") return `Rewound ${time}: its application took turns off its end.`;
  const facts = [
    `${count(rebuilt.first_tainted_turn, "turn")} untouched`,
    `${number(rebuilt.turns_generated)} generated anew`,
    `${count(rebuilt.calls_replayed, "call")} replayed`,
    `${number(rebuilt.calls_withheld)} not run`,
    rebuilt.tokens_reused > 0 && `${count(rebuilt.tokens_reused, "token")} reused`,
  ];
  const by = rebuilt.model ? ` by ${rebuilt.model}` : "";
  return `Rebuilt ${time}${by}: ${facts.filter(Boolean).join(", ")}.`;
}
