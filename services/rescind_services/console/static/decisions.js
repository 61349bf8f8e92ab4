// What an operator can say of memories, actions and sessions, one at a time or many at once.

import { basis, grounds, overruled } from "./calls.js";
import { content, listed } from "./cards.js";
import { decide } from "./dialog.js";
import { h } from "./dom.js";
import { link, route } from "./state.js";
import { count, excerpt, isLive, isMemory, number } from "./words.js";

// Each returns a button for some cards. A title's `{}` becomes "this memory" or "3 memories".
const decision =
  ({ label, title, noun, nouns, ...described }) =>
  (about, style) =>
    decide(
      `${label}…`,
      () => ({
        verb: label,
        signed: "optional",
        ...described,
        title: title.replace("{}", about[1] ? count(about.length, noun, nouns) : `this ${noun}`),
        about,
      }),
      style,
    );

const MEMORY = { noun: "memory", nouns: "memories" };

export const mayConfirm = ({ record, expired }) =>
  isMemory(record) &&
  !(record.erased || expired || record.space) &&
  (["committed", "quarantined"].includes(record.state) || record.disputed);

// Confirming one memory overrules those that give its slot another value.
function contradictions(cards) {
  const ids = new Set(cards.map(({ id }) => id));
  const inSlots = cards.filter(({ record }) => record.subject && record.attribute);
  const slotOf = ({ record }) => JSON.stringify([record.owner, record.subject, record.attribute]);
  const claimOf = ({ record }) => JSON.stringify(record.value ?? record.text);
  const split = [...Map.groupBy(inSlots, slotOf).values()].filter(
    (slot) => new Set(slot.map(claimOf)).size > 1,
  );
  return new Set([
    ...split.flat(),
    ...cards.filter(({ rivals }) => rivals.some((id) => ids.has(id))),
  ]);
}

export const confirm = decision({
  ...MEMORY,
  label: "Confirm",
  title: "Confirm {}?",
  text: "A confirmed memory wins its slot, and agents may act on it.",
  objection(cards) {
    const [first, ...others] = contradictions(cards);
    return (
      first &&
      `${number(others.length + 1)} of these contradict one another, such as “${excerpt(first).slice(0, 80)}”. Select one value for each slot.`
    );
  },
  effects(cards) {
    const tainted = cards.filter((card) => card.taints.length).length;
    const which = cards[1] ? `${number(tainted)} of these` : "this";
    return [
      tainted > 0 &&
        h(
          "p.error",
          `A repair took ${which} back. Confirming issues a copy that the repair does not reach.`,
        ),
      listed(cards[0].id, "It overrules", [...new Set(cards.flatMap((card) => card.rivals))], {
        tone: "quarantined",
        advice: "These lose the slot, and what was derived from them goes into quarantine.",
      }),
    ];
  },
  each: ({ id, record }) => ["confirm", { record: id, expect: record.state }],
  done: "Confirmed",
  after(confirmed) {
    if (route().view === "records") location.hash = link("records", confirmed.id);
  },
});

export const maySuspend = ({ record }) => isLive(record) && !record.suspended && !record.space;

export const suspend = decision({
  ...MEMORY,
  label: "Suspend",
  title: "Suspend {}?",
  text: "It is not served, and the gate refuses calls that rest on it, until someone resumes it.",
  each: ({ id }) => ["suspend", { record: id }],
  done: "Suspended",
});

export const resume = decision({
  ...MEMORY,
  label: "Resume",
  title: "Resume {}?",
  text: "Agents are served it again, and may act on it as before.",
  each: ({ id }) => ["suspend", { record: id, suspended: false }],
  done: "Resumed",
});

const answer = (label, operation, done, text) =>
  decision({
    label,
    title: `${label} {}?`,
    noun: "call",
    text,
    signed: "named",
    caution(cards) {
      const refused = cards.filter(({ record }) => record.overrules.length).length;
      const which = cards[1] ? `${number(refused)} of these` : "this call";
      return operation === "approve" && refused > 0 && `The gate would refuse ${which}.`;
    },
    detail: (card, of) => [
      operation === "approve" && overruled(card),
      content(`${card.id} arguments`, card.record.arguments),
      grounds(card),
      basis(card, of),
    ],
    each: ({ id }) => [operation, { request: id }],
    done,
  });

const approve = answer(
  "Approve",
  "approve",
  "Approved",
  "The agent may then run it once, with exactly these arguments.",
);
const deny = answer("Deny", "deny", "Denied", "It is refused, and the model is told your reason.");
const withdraw = answer(
  "Withdraw",
  "deny",
  "Withdrawn",
  "It was approved and has not run. It is now denied, and the model is told your reason.",
);

const settle = (label, outcome, text) =>
  decision({
    label,
    title: "Settle {}?",
    noun: "action",
    text,
    signed: "required",
    each: ({ id }) => ["settle", { action: id, outcome }],
    done: "Settled",
  });

const happened = settle(
  "It happened",
  "done",
  "Say so only if you have checked that it took effect.",
);
const failed = settle(
  "It did not happen",
  "failed",
  "Say so only if you have checked that it had no effect. The gate will allow the same call again.",
);
const reversed = settle("It was reversed", "compensated", "Say so only if its effect is undone.");
const stands = settle("It was not reversed", "done", "Its compensation will be owed again.");

const acknowledge = decision({
  label: "Acknowledge",
  title: "Acknowledge {}?",
  noun: "action",
  text: "Say so once it has been dealt with. If a repair listed it, the gate will allow the same call again.",
  each: ({ id }) => ["acknowledge", { action: id }],
  done: "Acknowledged",
});

const cutBack = decision({
  label: "Cut back",
  title: "Cut back {}?",
  noun: "session",
  text:
    "It is rebuilt without a model, and its agent can go on. It loses what was taken back, and all " +
    "that the model said from there on. The user's other turns stay. To have the model's turns " +
    "written again instead, run `rescind replay`.",
  signed: null,
  danger: true,
  each: ({ id }) => ["rebuilds", { session: id }],
  done: "Cut back",
});

// The decisions that take a card off one of the lists of what is pending.
export function answersTo(heading, { record }) {
  return (
    {
      approvals: [approve, deny],
      approved: [withdraw],
      contradicted: [acknowledge],
      irreversible: [acknowledge],
      compensations: [reversed, acknowledge],
      in_doubt: record?.outcome === "compensating" ? [reversed, stands] : [happened, failed],
      disputes: [confirm],
      quarantined: record && isMemory(record) ? [confirm] : [],
      suspended: [resume],
      sessions: [cutBack],
    }[heading] ?? []
  );
}
