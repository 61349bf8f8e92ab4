// What a repair, a healing or an erasure would do, or did. `name` keeps each report's lists apart.

import { listed, section } from "./cards.js";
import { h } from "./dom.js";
import { count } from "./words.js";

const HELD = {
  derived: "It cites something that is still tainted.",
  echo: "It repeats what was taken back.",
  related: "It is about the same thing.",
  unsupported: "Its clean inputs do not say it.",
  unproven: "Nothing shows that it would come out the same.",
  judged: "It is too close in meaning to what was taken back.",
  unjudged: "The judge went away before it was asked.",
  other_repair: "Another repair also reaches it.",
};

const without = (ids, others) => [...new Set(ids).difference(new Set(others))];

function orNothing(parts, nothing) {
  return parts.flat().some(Boolean) ? parts : h("p.faint", nothing);
}

// A preview must not read as if it had happened.
const tense = ({ dry_run }, done) => (dry_run ? `To be ${done.toLowerCase()}` : done);

// A repair's records by what becomes of them: heading, colour, label in the graph, and ids.
function groups(repair) {
  const { quarantined, exposed, echoing } = repair;
  const used = [...without(quarantined, exposed), ...echoing];
  const held = tense(repair, "Quarantined");
  return [
    ["Already happened, cannot be undone", "revoked", "irreversible", repair.irreversible],
    ["Compensation owed", "tentative", "compensate", repair.compensations],
    [tense(repair, "Revoked"), "revoked", "revoke", repair.revoked],
    [`${held}: used it`, "quarantined", "used it", used],
    [`${held}: only saw it`, "raw", "only saw it", without(exposed, echoing)],
    [tense(repair, "Restored"), "action_safe", "restore", repair.restored],
  ];
}

export const fates = (repair) =>
  new Map(
    groups(repair)
      .reverse()
      .flatMap(([, tone, label, ids]) => ids.map((id) => [id, { tone, label }])),
  );

export function repairReport(repair, name) {
  const echoing = new Set(repair.echoing);
  const remarkOn = ({ id }) => echoing.has(id) && "It repeats the fact.";
  const { correction, sessions, healing } = repair;
  return orNothing(
    [
      listed(name, "The correction", correction ? [correction] : [], { tone: "action_safe" }),
      groups(repair).map(([heading, tone, , ids]) =>
        listed(name, heading, ids, { tone, remarkOn }),
      ),
      listed(name, "Sessions that saw it", sessions, { tone: "quarantined" }),
      listed(name, tense(repair, "Given back at once"), healing?.cleared ?? [], {
        tone: "action_safe",
      }),
    ],
    "It reaches no memory, session or action that is not withheld already.",
  );
}

export function healingReport(healing, name) {
  const { cleared, sessions, held, reasons, tainted_sessions } = healing;
  return [
    orNothing(
      [
        listed(name, tense(healing, "Given back"), cleared, { tone: "action_safe" }),
        listed(name, `${tense(healing, "Cleared")}: sessions`, sessions, { tone: "action_safe" }),
      ],
      "Nothing comes back.",
    ),
    listed(name, "Held in quarantine", held, {
      tone: "quarantined",
      remarkOn: ({ id }) => HELD[reasons[id]],
    }),
    listed(name, "Sessions still tainted", tainted_sessions, { tone: "quarantined" }),
  ];
}

export function receiptReport({ erased, also_erased, kept, remains, repair }, name) {
  const seen = new Set(without(repair.exposed, repair.echoing));
  const others = count(also_erased.length, "session, grant or note", "sessions, grants and notes");
  return orNothing(
    [
      groups(repair)
        .slice(0, 2)
        .map(([heading, tone, , ids]) => listed(name, heading, ids, { tone })),
      listed(name, tense(repair, "Erased"), without(erased, seen), { tone: "revoked" }),
      listed(
        name,
        `${tense(repair, "Erased")}: only saw it`,
        erased.filter((id) => seen.has(id)),
        { tone: "revoked" },
      ),
      also_erased.length > 0 &&
        section(tense(repair, "Erased with them"), { tone: "revoked" }, h("p", others)),
      listed(name, "Kept out of reach", kept, { tone: "quarantined" }),
      listed(name, "Spared", repair.healing?.cleared ?? [], { tone: "action_safe" }),
      remains.length > 0 &&
        section(
          "What remains",
          {},
          h(
            "ul.lines",
            remains.map((line) => h("li", line)),
          ),
        ),
    ],
    "There is nothing to erase.",
  );
}
