// What a repair, a healing or an erasure would do, or did. `name` keeps each report's lists apart.

import { facts, listed, section } from "./cards.js";
import { h } from "./dom.js";
import { reachedElsewhere } from "./includes.js";
import { withZone } from "./times.js";
import { count, whyHeld } from "./words.js";

const DOUBT = "They saw it, and may have used it. Someone has to decide.";

const among = (ids, others) => [...new Set(ids).intersection(new Set(others))];
const without = (ids, others) => [...new Set(ids).difference(new Set(others))];

function orNothing(parts, nothing) {
  return parts.flat().some(Boolean) ? parts : h("p.faint", nothing);
}

// A preview must not read as if it had happened.
const tense = ({ dry_run }, done) => (dry_run ? `To be ${done.toLowerCase()}` : done);

// A group is a heading, a colour, a label in the graph, some ids, and perhaps advice.
const deeds = (repair) => [
  ["Already happened, cannot be undone", "revoked", "irreversible", repair.irreversible],
  ["Compensation owed", "tentative", "compensate", repair.compensations],
];

const spared = (repair) => [
  tense(repair, "Left in service"),
  "action_safe",
  "spare",
  repair.healing?.cleared ?? [],
  "They saw it, and have what they say from elsewhere.",
];

// A repair that checks nothing still knows which records repeat the fact.
const usedBy = ({ used, echoing, in_doubt }) => without([...used, ...echoing], in_doubt);

function groups(repair) {
  const [{ quarantined, in_doubt }, used] = [repair, usedBy(repair)];
  const held = tense(repair, "Quarantined");
  return [
    ...deeds(repair),
    [tense(repair, "Revoked"), "revoked", "revoke", repair.revoked],
    [`${held}: used it`, "quarantined", "used it", among(quarantined, used)],
    [`${held}: in doubt`, "tentative", "in doubt", among(quarantined, in_doubt), DOUBT],
    // Only a space whose repairs check nothing has these.
    [`${held}: saw it`, "raw", "saw it", without(quarantined, [...used, ...in_doubt])],
    [tense(repair, "Restored"), "action_safe", "restore", repair.restored],
    spared(repair),
  ];
}

function erasureGroups({ erased, kept, in_doubt, repair }) {
  const unchecked = without(repair.exposed, usedBy(repair));
  const gone = tense(repair, "Erased");
  return [
    ...deeds(repair),
    [gone, "revoked", "erase", without(erased, unchecked)],
    [`${gone}: only saw it`, "revoked", "erase", among(erased, unchecked)],
    ["In doubt, and not erased", "tentative", "in doubt", in_doubt, DOUBT],
    ["Kept out of reach", "quarantined", "keep", kept],
    spared(repair),
  ];
}

// For the graph. Of two groups that have one record, the first counts.
const marking = (all, { tainted }) =>
  new Map(
    [...all, [null, "quarantined", "taint", tainted]]
      .reverse()
      .flatMap(([, tone, label, ids]) => ids.map((id) => [id, { tone, label }])),
  );

export const repairFates = (repair) => marking(groups(repair), repair);
export const erasureFates = (receipt) => marking(erasureGroups(receipt), receipt.repair);
export const healingFates = ({ cleared, repair }) =>
  marking(
    [...(repair ? groups(repair) : []), [null, "action_safe", "give back", cleared]],
    repair ?? { tainted: [] },
  );

function lists(all, { healing, echoing }, name) {
  const repeating = new Set(echoing);
  const remarkOn = ({ id }) => whyHeld(healing?.reasons[id] ?? (repeating.has(id) && "echo"));
  return all.map(([heading, tone, , ids, advice]) =>
    listed(name, heading, ids, { tone, advice, remarkOn }),
  );
}

const reach = (repair, name) => [
  reachedElsewhere(repair, [...repair.revoked, ...repair.quarantined], name),
  ...lists(groups(repair), repair, name),
  listed(name, "Sessions that saw it", repair.sessions, { tone: "quarantined" }),
];

export function repairReport(repair, name) {
  const correction = repair.correction ? [repair.correction] : [];
  return orNothing(
    [listed(name, "The correction", correction, { tone: "action_safe" }), ...reach(repair, name)],
    "It reaches no memory, session or action that is not withheld already.",
  );
}

// Undoing a correction revokes the correction, and that comes first: it may list actions.
export function healingReport(healing, name) {
  const { cleared, sessions, held, reasons, tainted_sessions, repair } = healing;
  return [
    repair && reach(repair, `${name} lost`),
    orNothing(
      [
        listed(name, tense(healing, "Given back"), cleared, { tone: "action_safe" }),
        listed(name, `${tense(healing, "Cleared")}: sessions`, sessions, { tone: "action_safe" }),
      ],
      "Nothing comes back.",
    ),
    listed(name, "Held in quarantine", held, {
      tone: "quarantined",
      remarkOn: ({ id }) => whyHeld(reasons[id]),
    }),
    listed(name, "Sessions still tainted", tainted_sessions, { tone: "quarantined" }),
  ];
}

export function receiptReport(receipt, name) {
  const { id, space, time, reference, also_erased, remains, repair } = receipt;
  const others = count(also_erased.length, "session, grant or note", "sessions, grants and notes");
  return [
    id &&
      facts({ Erasure: h("code", id), Space: space, Time: withZone(time), Reference: reference }),
    reachedElsewhere(repair, receipt.erased, name),
    orNothing(
      [
        ...lists(erasureGroups(receipt), repair, name),
        also_erased.length > 0 &&
          section(tense(repair, "Erased with them"), { tone: "revoked" }, h("p", others)),
      ],
      "There is nothing to erase.",
    ),
    remains.length > 0 &&
      section(
        "What remains",
        {},
        h(
          "ul.lines",
          remains.map((line) => h("li", line)),
        ),
      ),
  ];
}
