// The list of sessions, and one session before and after its latest rebuild.

import { arrowKeys, button, fill, h } from "./dom.js";
import { badge, count, idLink, kindOf, number, textOf, when } from "./words.js";

const PAGE = 100;
const TURNS_SHOWN = 500;

const status = (session) =>
  session.tainted
    ? badge("quarantined", "tainted")
    : session.rebuilt &&
      badge("action_safe", session.rebuilt.mode === "rewind" ? "rewound" : "rebuilt");

const about = (session) =>
  h(
    "span.row.meta",
    status(session),
    h("span.text", session.agent),
    session.owner && h("span.text", session.owner),
    h("span", when(session.created_at)),
    session.failure && h("span.error.text", `Last attempt: ${session.failure}`),
  );

export const sessionItem = (space, session) =>
  h(
    "li",
    h(
      "a.item",
      { href: space.link("sessions", session.id) },
      h("span.text", session.name),
      about(session),
    ),
  );

export function sessionsView(space) {
  const element = h("div.page.stack");
  let shows = 0;

  async function list() {
    const items = h("ul.card", { onkeydown: arrowKeys });
    let after = 0;
    const more = button("Show more", () => load());
    async function load() {
      const page = await space.call("list_sessions", { after, limit: PAGE });
      items.append(...page.items.map((session) => sessionItem(space, session)));
      after = page.cursor;
      more.hidden = after === null;
    }
    await load();
    if (!items.firstChild) fill(items, h("li.empty", "There are no sessions yet."));
    return [h("h1", { tabindex: -1 }, "Sessions"), items, more];
  }

  function column(heading, turns, tone) {
    const turn = (record) =>
      h(
        tone(record) ? `li.item.turn.changed.${tone(record)}` : "li.item.turn",
        h(
          "span.row.meta",
          h("span.grow", kindOf(record)),
          record.state !== "raw" && badge(record.state),
          idLink(space, record.id),
        ),
        h("p.text", textOf(record)),
      );
    return h(
      "section.stack",
      { "aria-label": heading },
      h("h2", heading),
      turns.length === TURNS_SHOWN && h("p.meta", `The last ${TURNS_SHOWN} turns are shown.`),
      h("ol.card", turns.length ? turns.map(turn) : h("li.empty", "No turns.")),
    );
  }

  async function one(id) {
    const session = await space.call("get_session", { name: id });
    const turns = (before_rebuild) =>
      space.call("list_turns", { session: session.id, last: TURNS_SHOWN, before_rebuild });
    const { rebuilt } = session;
    const [now, before] = await Promise.all([turns(false), rebuilt ? turns(true) : []]);
    const old = new Set(before.map((turn) => turn.id));
    const tainted = (turn) => turn.state !== "raw" && turn.state;
    const fresh = (turn) => tainted(turn) || (!old.has(turn.id) && "action_safe");
    return [
      h(
        "div.stack",
        h("h1.text", { tabindex: -1 }, session.name),
        about(session),
        rebuilt && certificate(rebuilt),
      ),
      h(
        "div.columns",
        rebuilt
          ? [column("Before the rebuild", before, tainted), column("After", now, fresh)]
          : column("Turns", now, tainted),
      ),
    ];
  }

  async function show(id) {
    const mine = ++shows;
    const content = await (id ? one(id) : list());
    if (mine === shows) fill(element, content).querySelector("h1").focus();
  }

  return { element, show };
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
  return h(
    "p.faint.text",
    `Rebuilt ${when(rebuilt.time)}${by}: ${facts.filter(Boolean).join(", ")}.`,
  );
}
