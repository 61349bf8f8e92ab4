// The sessions, newest first.

import { describe, row } from "./cards.js";
import { arrowKeys, fields, firstPage, given, pager, scroller, typing } from "./controls.js";
import { h } from "./dom.js";
import { follow } from "./live.js";
import { kept } from "./state.js";
import { transcriptView } from "./transcript.js";

const PAGE = 50;
const STANDING = [
  ["", "any"],
  ["true", "tainted"],
  ["false", "clean"],
];

async function fetchSessions(call, { filters, after }) {
  await typing(filters);
  const tainted = filters.tainted && filters.tainted === "true";
  const page = await call("list_sessions", {
    ...filters,
    tainted,
    after,
    newest_first: true,
    limit: PAGE,
  });
  return {
    cursor: page.cursor,
    cards: await describe(
      call,
      page.items.map(({ id }) => id),
    ),
  };
}

export function sessionsView(id) {
  if (id) return transcriptView(id);
  const state = kept("sessions", { filters: {}, trail: [] });
  const field = fields(state.filters, () => firstPage(state));
  const question = { filters: given(state.filters), after: state.trail.at(-1) ?? 0 };
  const failure = ({ session }) => session.failure && `Last attempt: ${session.failure}`;
  return h(
    "div.panel.card.sheet",
    { onkeydown: arrowKeys },
    h(
      "div.stack.filters",
      h("h1", "Sessions"),
      h(
        "div.fields",
        field.text("containing", "Name, reference or id", { type: "search" }),
        field.text("written_by", "Agent"),
        field.text("owner", "Owner"),
        field.choice("tainted", "Standing", STANDING),
      ),
    ),
    follow(fetchSessions, question, ({ cards, cursor }) => [
      scroller(state, "Sessions", [
        cards.map((card) => row(card, { remark: failure(card) })),
        !cards.length &&
          h("li.empty", cursor ? "None here. Turn the page to search on." : "No sessions."),
      ]),
      pager(state, cursor, `Page ${state.trail.length + 1}, newest first`),
    ]),
  );
}
