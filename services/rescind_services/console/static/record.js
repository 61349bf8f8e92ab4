// One record: why it stands as it does, its lineage and details, and what can be done with it.

import { grounds, overruled } from "./calls.js";
import {
  about,
  content,
  describe,
  describeWhole,
  facts,
  idLink,
  listed,
  message,
  notesOf,
  section,
} from "./cards.js";
import { answersTo, confirm, mayConfirm, maySuspend, resume, suspend } from "./decisions.js";
import { foreseen } from "./dialog.js";
import { h } from "./dom.js";
import { Graph } from "./graph.js";
import { follow, load } from "./live.js";
import { ownerLink } from "./owner.js";
import { correct, erase, revoke } from "./repairs.js";
import { repairs, standing } from "./standing.js";
import { link } from "./state.js";
import { when } from "./times.js";
import { chiefMark, excerpt, ordinal, readersOf, spaced } from "./words.js";

// In each direction. The graph stays quick well past this; fetching its records does not.
const MOST_EDGES = 20_000;
const ROLES = { basis: "It rested on this.", asked: "This asked for it." };

async function fetchRecord(call, id) {
  const [explained, [card]] = await Promise.all([
    call("explain", { id }),
    describeWhole(call, [id]),
  ]);
  const { subject, attribute, owner } = card.record;
  const history = subject && attribute ? await call("history", { subject, attribute, owner }) : [];
  return { card, explained, history: history.map((record) => record.id).reverse() };
}

async function fetchLineage(call, id) {
  const trace = (direction) => call("lineage", { id, direction, limit: MOST_EDGES });
  const [up, down] = await Promise.all([trace("up"), trace("down")]);
  const edges = [...up, ...down];
  const ids = new Set([id, ...edges.flatMap((edge) => [edge.parent, edge.child])]);
  const below = new Set(down.map((edge) => edge.child));
  const cut = up.length === MOST_EDGES || down.length === MOST_EDGES;
  return { root: id, cards: await describe(call, [...ids]), edges, cut, below };
}

export const recordPane = (id) =>
  follow(fetchRecord, id, (loaded) =>
    h(
      "article.record",
      { key: id },
      header(loaded),
      h("div.lineage", follow(fetchLineage, id, graph)),
      h("aside.stack", details(loaded)),
    ),
  );

function graph(lineage) {
  const fates = foreseen();
  const onOpen = (id) => (location.hash = link("records", id));
  const widget = (element) => (element.graph ??= new Graph(element, onOpen)).show(lineage, fates);
  return h("div.graph", { widget });
}

// The messages and answers by which a record's inputs came from other agents, and its words went on.
function relays(id) {
  const { cards = [], below } = load(fetchLineage, id).value ?? {};
  const told = cards.filter((card) => card.sender);
  const ordered = told.map((card) => card.id).sort((a, b) => ordinal(a) - ordinal(b));
  const { up = [], down = [] } = Object.groupBy(ordered, (each) =>
    below.has(each) ? "down" : "up",
  );
  const remarkOn = ({ sender, session, record }) =>
    `${sender.agent} in ${sender.name} → ${record.agent}${session ? ` in ${session.name}` : ""}`;
  return [
    listed(id, "Its way here, from agent to agent", up, { tone: "told", remarkOn }),
    listed(id, "Its way on, from agent to agent", down, { tone: "told", remarkOn }),
  ];
}

function header({ card, explained }) {
  const { record } = card;
  const answers =
    record.kind === "action" ? card.waits.flatMap((list) => answersTo(list, card)) : [];
  const decisions = [
    ...new Set(answers),
    mayConfirm(card) && confirm,
    maySuspend(card) && suspend,
    record.suspended && !record.erased && !record.space && resume,
  ];
  // It takes the focus from a link that was followed, and not from a field that is being typed in.
  const mounted = (heading) => document.activeElement.matches("input") || heading.focus();
  return h(
    "header.stack",
    h("h1.text.clamp", { tabindex: -1, mounted }, excerpt(card)),
    about(card),
    h(
      `div.standing.stack.${chiefMark(card).tone}`,
      { role: "note" },
      h("p", standing(card, explained.axes.actionability)),
      repairs(card),
    ),
    h(
      "div.row",
      decisions.filter(Boolean).map((decision) => decision([card])),
      card.to_correct && correct(card),
      record.state !== "revoked" && revoke([card]),
      !record.erased && erase(card),
    ),
  );
}

const sessionLink = ({ id, name }) => h("a", { href: link("sessions", id) }, name);

function details({ card, explained: { notes, why, why_truncated, grant }, history }) {
  const { id, record, session, sender } = card;
  const shown = (heading, value, options) =>
    value !== null && section(heading, {}, content(`${id} ${heading}`, value, options));
  const given = new Map(why.map((ground) => [ground.record.id, ground]));
  const remarkOn = (other) => {
    const { role, held_then } = given.get(other.id);
    return [ROLES[role], held_then === false && "It was not believed then."]
      .filter(Boolean)
      .join(" ");
  };
  const [isAction, isPassage] = [record.kind === "action", record.kind === "passage"];
  return [
    card.reading && section("Message", {}, message(card)),
    !card.reading && !isAction && shown("Text", record.text || null),
    shown("Value", record.value, { data: true }),
    isAction && [
      shown("Arguments", record.arguments),
      shown("Result", record.result),
      record.approval === "waiting" && overruled(card),
      grounds(card),
    ],
    relays(id),
    notesOf(notes),
    listed(id, "What its agent had been given", [...given.keys()], {
      remarkOn,
      advice: why_truncated && "There was more before these.",
    }),
    history.length > 1 && listed(id, "History of this slot", history),
    section(
      "Details",
      {},
      facts({
        Id: h("code", id),
        Document:
          isPassage &&
          record.subject &&
          h("a", { href: link("documents", id, record.space ?? undefined) }, record.subject),
        Subject: !isPassage && record.subject,
        Attribute: record.attribute,
        Owner: record.owner && ownerLink(record.owner),
        Agent: record.agent,
        Source: `${record.source}, authority ${record.authority}`,
        Session: session && sessionLink(session),
        "Sent from": sender && sessionLink(sender),
        Replaces: record.replaces && idLink(record.replaces),
        "Valid from": record.valid_from && when(record.valid_from),
        "Valid until": record.valid_until && when(record.valid_until),
        Readers: readersOf(record),
        Effect: record.effect && `${record.effect}, ${record.gated ? "gated" : "not gated"}`,
        Objection: record.objection && `${spaced(record.objection)}, let through in shadow mode`,
        Reference: record.reference,
        "Decided by": record.decided_by,
        "Granted by": grant?.by,
        Lapses: ["waiting", "approved"].includes(record.approval) && when(record.approval_ends),
      }),
    ),
    shown("Scope", record.scope),
    shown("Metadata", Object.keys(record.metadata).length ? record.metadata : null),
    record.message &&
      h("details", h("summary", "As it is stored"), content(`${id} stored`, record.message)),
  ];
}
