// Why a record stands as it does, in a sentence, and the repairs that keep it so.

import { mention } from "./cards.js";
import { h } from "./dom.js";
import { heal, mayUndo, taintLine, undo } from "./repairs.js";
import { isLive, spaced, when } from "./words.js";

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

function takenBack({ cause, parents, echoes, state }) {
  if (!cause) return state === "revoked" ? "It was revoked." : "It was taken back.";
  const tie = parents.includes(cause)
    ? "came from"
    : echoes.includes(cause)
      ? "repeats"
      : "had seen";
  return naming(`It is ${state}, because it ${tie} {}, which is withheld.`, cause);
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
  const refused =
    record.state === "superseded" || (record.state === "quarantined" && !taints.length);
  const why = refused && REFUSED[record.reason];
  return why ? naming(why, record.cause) : takenBack(record);
}

function deed({ approval, outcome, state }) {
  if (!approval) return OUTCOMES[outcome];
  return state === "raw" || approval === "used" ? APPROVALS[approval] : "The request is void.";
}

// `gate` is what `explain` says would become of an irreversible call that rested on it.
export function standing(card, { gate, because_of } = {}) {
  const { record, expired, early } = card;
  const usable =
    record.state === "action_safe" && !(record.suspended || record.disputed || expired || early);
  return [
    record.kind === "action" && `${deed(record)} `,
    sentence(card),
    usable &&
      gate &&
      gate !== "open" && [
        ` Even so, the gate would refuse a call that rests on it (${spaced(gate)})`,
        because_of && [", because of ", mention(because_of)],
        ".",
      ],
  ];
}

export const repairs = (card) =>
  card.taints.map((taint) =>
    h(
      "div.row.taint",
      { key: taint.id },
      h("p.grow", taintLine(taint, card.id)),
      !card.record?.erased && heal(taint, [card], "small"),
      !card.record?.erased && mayUndo(taint) && undo(taint, [card], "small"),
    ),
  );
