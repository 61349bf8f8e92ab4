// Taking records back and giving them back. Each of these is previewed by a dry run.

import { parse } from "./api.js";
import { content, mention, section } from "./cards.js";
import { button, download } from "./controls.js";
import { decide } from "./dialog.js";
import { h } from "./dom.js";
import {
  erasureFates,
  healingFates,
  healingReport,
  receiptReport,
  repairFates,
  repairReport,
} from "./reports.js";
import { link, route } from "./state.js";
import { when } from "./times.js";
import { count, plain } from "./words.js";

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

const toRepair = (id) => h("a.grow", { href: link("repairs", id) }, "Open this repair");

const afterRepair = ({ id, in_doubt }) =>
  id && [toRepair(id), undo({ id }, []), in_doubt.length > 0 && release({ id }, [])];

const revocation = (what) => ({
  verb: "Revoke",
  danger: true,
  signed: "optional",
  text: "What used it, or may have, is withheld at once.",
  values: { restore: true },
  form: (field) => field.tick("restore", "Bring back the values that it displaced"),
  request: ({ restore }) => ["revoke", { ...what, restore }],
  report: repairReport,
  fates: repairFates,
  done: "What the revocation reached",
  next: afterRepair,
});

const byName = (records) => ({
  ...revocation({ records }),
  title: `Revoke ${records[1] ? count(records.length, "record") : "this record"}?`,
});

export const revoke = (about, style) =>
  decide("Revoke…", () => ({ ...byName(about.map((card) => card.id)), about }), style);

// Exactly the records that the search found, and none that comes to match it meanwhile.
export const revokeAll = (label, ids, about, filters) =>
  decide(label, () => ({ ...byName(ids), about, naming: () => filters }), "small");

// `about` are passages that are on show, so a sync that replaces one in the meantime stops it.
export const revokeDocument = ({ name, source }, about, { outdated }) =>
  decide(outdated ? "Revoke its old wording…" : "Revoke…", () => ({
    ...revocation({ document: name, source, outdated }),
    title: outdated ? "Was its old wording wrong?" : "Revoke this document?",
    text: outdated
      ? "Below is what relied on the passages that are out of date. If they were only old, cancel."
      : "Every version of it is revoked, and stays so however often it is synced again.",
    about,
    naming: () => ({ Document: name, Source: source }),
    form: null,
  }));

export const correct = (card) =>
  decide("Correct…", () => {
    const { text, value, result } = card.record;
    const values = {
      text: result === null ? text : plain(result),
      value: value === null ? "" : JSON.stringify(value),
    };
    return {
      title: result === null ? "Correct this record?" : "Correct what this tool said?",
      verb: "Correct",
      danger: true,
      signed: "optional",
      about: [card],
      text: "It is revoked, and the right one takes its place as if it had always been there.",
      values,
      form: (field) => [
        field.area("text", "The right text"),
        field.text("value", "Its value, as JSON"),
      ],
      request: ({ text, value }) => [
        "correct",
        { record: card.to_correct, text, value: json(value) },
      ],
      report: (repair, name, typed) => [
        repair.dry_run && foreseenCorrection(typed),
        repairReport(repair, name),
      ],
      fates: repairFates,
      done: "What the correction reached",
      next: afterRepair,
      after({ correction }) {
        if (route().view === "records") location.hash = link("records", correction);
      },
    };
  });

const foreseenCorrection = ({ text, value }) =>
  section(
    "The new record",
    { tone: "action_safe" },
    h(
      "ul.lines",
      h("li", content("new text", text), value.trim() && h("code.text.faint", `= ${value}`)),
    ),
  );

function json(typed) {
  try {
    return typed.trim() ? parse(typed) : null;
  } catch {
    throw new SyntaxError('The value is not JSON. Write text in quotes, as in "Oslo".');
  }
}

export const deedOf = ({ cause, correction }) => (correction ? "Corrected" : TOOK[cause]);

// A repair in a line: who took back what, when and why. `shown` is the record whose page it is on.
export function taintLine(taint, shown) {
  const { correction, by, time, roots, named, note, reference, follows, space } = taint;
  const name = (id) => (id === shown ? "this record" : mention(id));
  return [
    `${deedOf(taint)}${by ? ` by ${by}` : ""}, ${when(time)}`,
    named > 0 && [": ", name(roots.includes(shown) ? shown : roots[0])],
    named > 1 && ` and ${count(named - 1, "other")}`,
    follows && [
      ", following ",
      h("a", { href: link("repairs", follows, space) }, `a repair in ${space}`),
    ],
    correction && [", replaced by ", name(correction)],
    (note ?? reference) && h("q.text", note ?? reference),
  ];
}

const naming = (taint) => () => ({
  Repair: taint.roots ? taintLine(taint) : "the one that you have just made",
});

// One repair by its id and never all, so that a colleague's later one is not answered unseen.
const givingBack = (taint, about) => ({
  about,
  naming: naming(taint),
  report: (reply, name) => healingReport(reply.result ?? reply, name),
  fates: (reply) => healingFates(reply.result ?? { cleared: [], ...reply }),
});

const heal = (taint, about, style) =>
  decide(
    "Heal…",
    () => ({
      ...givingBack(taint, about),
      title: "Heal this repair?",
      verb: "Heal",
      text: "What the repair holds is checked again, and what passes comes back. This goes by evidence, so a paraphrase can pass. For a private or poisoned fact, keep the first choice below.",
      values: { clear: "supported" },
      form: (field) => field.choice("clear", "Give back", LEVELS),
      request: ({ clear }) => ["heal", { repair: taint.id, clear }],
      done: "What the healing gave back",
    }),
    style,
  );

const undo = (taint, about, style) =>
  decide(
    "Undo…",
    () => ({
      ...givingBack(taint, about),
      title: "Undo this repair?",
      verb: "Undo",
      danger: true,
      signed: "optional",
      text: "All that it took back is served again. If it was a correction, the new record is revoked, with what used it. Other repairs stay in force.",
      request: () => ["undo", { repair: taint.id }],
      done: "What the undoing changed",
    }),
    style,
  );

const release = (taint, about, style) =>
  decide(
    "Give back all in doubt…",
    () => ({
      ...givingBack(taint, about),
      title: "Give back all that this repair holds in doubt?",
      verb: "Give back",
      signed: "optional",
      text: "They are served again as they were. What used the fact stays out.",
      request: () => ["undo", { repair: taint.id, in_doubt: true }],
      done: "What was given back",
    }),
    style,
  );

export const saveReceipt = (receipt) =>
  button("Save the receipt", () => download(`receipt-${receipt.id}.json`, receipt));

const ERASURE = {
  verb: "Erase for good",
  danger: true,
  signed: "reference",
  report: receiptReport,
  fates: erasureFates,
  done: "Receipt for the erasure",
  next: (receipt) => receipt.id && [toRepair(receipt.id), saveReceipt(receipt)],
};

const SPARING = [
  ["", "as the space's policy says"],
  ["off", "erase it too"],
  ["supported", "check it, and spare or withhold it"],
];

export const erase = (card) =>
  decide("Erase…", () => ({
    ...ERASURE,
    title: "Erase this record?",
    about: [card],
    text: "Its content is destroyed, with that of all that used it. This cannot be undone.",
    form: (field) => field.choice("heal", "What only saw it", SPARING),
    request: ({ heal }) => ["erase", { records: [card.id], heal: heal || null }],
  }));

export const eraseOwner = (owner) =>
  decide("Erase…", () => ({
    ...ERASURE,
    title: "Erase all that is held on this owner?",
    naming: () => ({ Owner: owner }),
    text: "The content is destroyed, with that of all that came from it. This cannot be undone.",
    request: () => ["erase", { owner }],
  }));

const eraseDoubts = (taint, about, style) =>
  decide(
    "Erase all in doubt…",
    () => ({
      ...ERASURE,
      title: "Erase all that this erasure holds in doubt?",
      about,
      naming: naming(taint),
      text: "Their content is destroyed, with that of all that came from them. This cannot be undone.",
      request: () => ["erase", { in_doubt: taint.id }],
    }),
    style,
  );

// What can be done with a whole repair. `doubts` says whether it holds anything in doubt.
export const remedies = (taint, about, { doubts, style }) => [
  doubts && release(taint, about, style),
  doubts && taint.cause === "erased" && eraseDoubts(taint, about, style),
  taint.cause !== "erased" && !taint.undone && heal(taint, about, style),
  taint.undoable && undo(taint, about, style),
];
