// Why a record stands as it does, in a sentence, and the repairs that keep it so.

import { mention } from "./cards.js";
import { h } from "./dom.js";
import { remedies, taintLine } from "./repairs.js";
import { link } from "./state.js";
import { when } from "./times.js";
import { isLive, isTranscribed, spaced, whyHeld } from "./words.js";

// Why a memory that no repair reaches is not served. `{}` is the record that is the cause.
const REFUSED = {
  bad_parent: "It is in quarantine, because it came from {}, which was withheld.",
  stale: "It is in quarantine, because it is out of date: see {}.",
  laundering:
    "It is in quarantine, because it asked for more readers, or another owner, than its sources have.",
  overgeneralized: "It is in quarantine, because it asked for a wider scope than its sources have.",
  weak_evidence: "It is in quarantine, because its confidence and its authority are both too low.",
  expired: "It is in quarantine, because its validity had ended when it was written.",
  outranked: "It is in quarantine, because {} has more authority and says otherwise.",
  disputed: "It is in quarantine, because {} has the same authority and says otherwise.",
  superseded: "It is no longer served, because {} took its place.",
};
const OUTCOMES = {
  running: "The gate let it run, and its tool is still at work.",
  in_doubt: "The gate let it run, and nobody has said whether it took effect.",
  done: "It was carried out.",
  failed: "It failed, and had no effect.",
  compensating: "Its reversal was begun, and nobody has said how that ended.",
  compensated: "It was carried out, and then reversed.",
  replayed: "It was not run: a rebuild answered it from the record.",
  withheld: "It was not run.",
};
const APPROVALS = {
  waiting: "It has not run, and waits for a person to approve it.",
  approved: "It is approved, and waits for its agent to make the call again.",
  denied: "It was denied, and has not run.",
  used: "It was approved, and its agent has made the call.",
  expired: "The request lapsed, and the call has not run.",
};

function naming(sentence, id) {
  const [before, after] = sentence.split("{}");
  return after === undefined ? before : [before, id ? mention(id) : "another record", after];
}

function takenBack(record) {
  const { cause, parents, echoes, state, hold, in_doubt } = record;
  if (!cause) return state === "revoked" ? "It was revoked." : "It was taken back.";
  const tie = parents.includes(cause)
    ? "came from"
    : echoes.includes(cause)
      ? "repeats"
      : "had seen";
  const doubted = in_doubt && !isTranscribed(record);
  return [
    naming(
      `It is ${doubted ? "in doubt" : state}, because it ${tie} {}, which is withheld.`,
      cause,
    ),
    hold && tie === "had seen" && ` ${whyHeld(hold)}`,
    doubted && " It may or may not have used what was taken back.",
  ];
}

function served({ record, expired, early, rivals }) {
  if (record.suspended) return "It is not served, because an operator suspended it.";
  if (expired) return `It is not served, because it expired on ${when(record.valid_until)}.`;
  if (early) return `It is not served until ${when(record.valid_from)}.`;
  if (record.disputed) return naming("No call may rest on it, because {} disputes it.", rivals[0]);
  if (record.confirmed) return "It is served and action-safe, because an operator confirmed it.";
  const trust = `${record.source} has an authority of ${record.authority}`;
  return record.state === "action_safe"
    ? `It is served and action-safe, because ${trust}.`
    : `It is served, but is not action-safe until it is confirmed: ${trust}.`;
}

function sentence(card) {
  const { record, taints } = card;
  if (record.erased) return "Its content was erased, and cannot be brought back.";
  if (isLive(record)) return served(card);
  if (record.state === "raw")
    return record.kind !== "action" && "It is kept as it was recorded, and no repair reaches it.";
  if (["tentative", "validated"].includes(record.state)) return "Its transaction is still open.";
  if (record.reason === "aborted") return "Its transaction was aborted.";
  if (record.space && record.state === "superseded" && !taints.length) {
    return "It is out of date, or its space is no longer included. That taints nobody.";
  }
  if (record.kind === "passage" && record.state === "superseded" && !taints.length) {
    const now = record.cause ? "says {} in its place" : "no longer has it";
    return naming(`It is out of date, which taints nobody: its document ${now}.`, record.cause);
  }
  const refused =
    record.state === "superseded" || (record.state === "quarantined" && !taints.length);
  const why = refused && REFUSED[record.reason];
  return why ? naming(why, record.cause) : takenBack(record);
}

function deed({ record: { approval, outcome, state }, waits }) {
  if (waits.includes("contradicted")) {
    return `${OUTCOMES[outcome]} Its tool said so after a person had settled it otherwise.`;
  }
  if (!approval) return OUTCOMES[outcome];
  return state === "raw" || approval === "used" ? APPROVALS[approval] : "The request is void.";
}

// `gate` is what `explain` says would become of an irreversible call that rested on it.
export function standing(card, { gate, because_of } = {}) {
  const { record, expired, early } = card;
  const usable =
    record.state === "action_safe" && !(record.suspended || record.disputed || expired || early);
  return [
    record.kind === "action" && `${deed(card)} `,
    card.made_by && "It is a correction. ",
    sentence(card),
    record.space && [
      " It is included from ",
      h("a", { href: link("records", card.id, record.space) }, record.space),
      ", and is corrected there. Revoking or erasing it here holds only for this space.",
    ],
    usable &&
      gate &&
      gate !== "open" && [
        ` Even so, the gate would refuse a call that rests on it (${spaced(gate)})`,
        because_of && [", because of ", mention(because_of)],
        ".",
      ],
  ];
}

// A repair in a line, with a way to its page and what can be done with it.
export const repairRow = (taint, buttons, shown) =>
  h(
    "div.row.taint",
    { key: taint.id, role: "group", "aria-label": "Repair" },
    h("p.grow", taintLine(taint, shown)),
    h("span.row", h("a", { href: link("repairs", taint.id) }, "Open"), buttons),
  );

// The repairs that hold a record or a session, and the one that made it if it is a correction.
export function repairs(card) {
  const { id, record, taints, made_by } = card;
  const options = { doubts: record?.in_doubt, style: "small" };
  return [made_by, ...taints]
    .filter(Boolean)
    .map((taint) => repairRow(taint, !record?.erased && remedies(taint, [card], options), id));
}
