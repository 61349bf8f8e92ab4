// Taking records back and giving them back. Each of these is previewed by a dry run.

import { parse } from "./api.js";
import { mention } from "./cards.js";
import { button, download } from "./controls.js";
import { decide } from "./dialog.js";
import { h } from "./dom.js";
import { fates, healingReport, receiptReport, repairReport } from "./reports.js";
import { link } from "./state.js";
import { count, isMemory, plain, when } from "./words.js";

const LEVELS = [
  ["supported", "what its clean inputs say"],
  ["unrelated", "all that is about something else"],
];
const TOOK = {
  revoked: "Revoked",
  quarantined: "Quarantined",
  erased: "Erased",
  aborted: "Aborted",
};

const afterRepair = ({ id }) => [
  h("a.grow", { href: link("pending") }, "See pending"),
  id && [undo({ id }, []), heal({ id }, [])],
];

const revocation = (records) => ({
  title: `Revoke ${records[1] ? count(records.length, "record") : "this record"}?`,
  verb: "Revoke",
  danger: true,
  signed: "optional",
  text: "All that came from it is withheld at once. Healing gives back what did not use it.",
  values: { restore: true },
  form: (field) => field.tick("restore", "Bring back the values that it displaced"),
  request: ({ restore }) => ["revoke", { records, restore }],
  report: repairReport,
  fates,
  done: "What the revocation reached",
  next: afterRepair,
});

export const revoke = (about, style) =>
  decide("Revoke…", () => ({ ...revocation(about.map((card) => card.id)), about }), style);

// Exactly the records that the search found, and none that comes to match it meanwhile.
export const revokeAll = (label, ids, about, filters) =>
  decide(label, () => ({ ...revocation(ids), about, naming: () => filters }), "small");

export const mayCorrect = ({ record }) =>
  !(record.erased || ["revoked", "tentative", "validated"].includes(record.state)) &&
  (isMemory(record) || record.kind === "observation" || record.result !== null);

export const correct = (card) =>
  decide("Correct…", () => {
    const { text, value, result } = card.record;
    return {
      title: result === null ? "Correct this record?" : "Correct what this tool said?",
      verb: "Correct",
      danger: true,
      signed: "optional",
      about: [card],
      text: "It is revoked, and the right one takes its place as if it had always been there.",
      values: {
        text: result === null ? text : plain(result),
        value: value === null ? "" : JSON.stringify(value),
      },
      form: (field) => [
        field.area("text", "The right text"),
        field.text("value", "Its value, as JSON"),
      ],
      request: ({ text, value }) => ["correct", { record: card.id, text, value: json(value) }],
      report: repairReport,
      fates,
      done: "What the correction reached",
      next: afterRepair,
    };
  });

function json(typed) {
  try {
    return typed.trim() ? parse(typed) : null;
  } catch {
    throw new SyntaxError('The value is not JSON. Write text in quotes, as in "Oslo".');
  }
}

// A repair in a line: who took back what, when and why.
export const taintLine = ({ cause, correction, by, time, roots, named, note }, shown) => [
  `${correction ? "Corrected" : TOOK[cause]}${by ? ` by ${by}` : ""}, ${when(time)}: `,
  roots[0] === shown ? "this record" : mention(roots[0]),
  named > 1 && ` and ${count(named - 1, "other")}`,
  note && h("q.text", note),
];

// One repair by its id and never all, so that a colleague's later one is not answered unseen.
const givingBack = (taint, about) => ({
  about,
  naming: () => ({ Repair: taint.roots ? taintLine(taint) : "the one that you have just made" }),
  report: (reply, name) => healingReport(reply.result ?? reply, name),
});

export const heal = (taint, about, style) =>
  decide(
    "Heal…",
    () => ({
      ...givingBack(taint, about),
      title: "Heal this repair?",
      verb: "Heal",
      text: "What did not use the fact comes back. This goes by evidence, so a paraphrase can pass. For a private or poisoned fact, keep the first choice below.",
      values: { clear: "supported" },
      form: (field) => field.choice("clear", "Give back", LEVELS),
      request: ({ clear }) => ["heal", { repair: taint.id, clear }],
      done: "What the healing gave back",
    }),
    style,
  );

export const mayUndo = ({ cause }) => ["revoked", "quarantined"].includes(cause);

export const undo = (taint, about, style) =>
  decide(
    "Undo…",
    () => ({
      ...givingBack(taint, about),
      title: "Undo this repair?",
      verb: "Undo",
      danger: true,
      signed: "optional",
      text: "All that it took back is served again, and its correction is revoked if it had one. Other repairs stay in force.",
      request: () => ["undo", { repair: taint.id }],
      done: "What the undoing gave back",
    }),
    style,
  );

const SPARING = [
  ["", "as the space's policy says"],
  ["off", "erase it too"],
  ["supported", "spare it, if its clean inputs say it"],
];

// `what` is `{ owner }` or `{ records }`.
export const erase = (what, about = []) =>
  decide("Erase…", () => ({
    title: what.owner ? "Erase all that is held on this owner?" : "Erase this record?",
    verb: "Erase for good",
    danger: true,
    about,
    naming: what.owner && (() => ({ Owner: what.owner })),
    text: "The content is destroyed, with that of all that came from it. This cannot be undone.",
    form: (field) => field.choice("heal", "What only saw it", SPARING),
    request: ({ heal }) => ["erase", { ...what, heal: heal || null }],
    report: receiptReport,
    fates: (receipt) =>
      new Map(receipt.erased.map((id) => [id, { tone: "revoked", label: "erase" }])),
    done: "Receipt for the erasure",
    next: (receipt) => button("Save the receipt", () => download("receipt.json", receipt)),
  }));
