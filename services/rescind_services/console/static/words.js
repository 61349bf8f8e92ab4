// How records are put into words, the same in every view.

// A record may hold a megabyte, and a list shows a line or two of it.
const EXCERPT_CHARS = 300;
const OUTCOMES = {
  running: "committed",
  done: "action_safe",
  failed: "revoked",
  in_doubt: "quarantined",
};
const APPROVALS = { waiting: "tentative", approved: "action_safe", denied: "revoked" };
// Why a repair holds a record: `Record.hold`.
const HOLDS = {
  derived: "It cites something that is taken back.",
  echo: "It repeats what was taken back.",
  related: "It is about the same thing as what was taken back.",
  unsupported: "Nothing else that its writer saw says it.",
  unproven: "Nothing shows that it would come out the same.",
  judged: "It is too close in meaning to what was taken back.",
  unjudged: "The judge went away before it was asked.",
  other_repair: "Another repair also reaches it.",
};

// The ledger stores a rewind, and the loss of old turns to retention, as rebuilds.
export const rebuiltAs = ({ mode }) =>
  mode === "rewind" ? "rewound" : mode === "retention" ? "trimmed" : "rebuilt";
export const readersOf = ({ readers }) => readers.map((any) => any.join(" or ")).join("; and ");
export const whyHeld = (hold) => HOLDS[hold];
export const spaced = (name) => name.replaceAll("_", " ");
export const number = (n) => n.toLocaleString("en");
export const count = (n, noun, nouns = `${noun}s`) => `${number(n)} ${n === 1 ? noun : nouns}`;
export const ordinal = (id) => Number(id.slice(id.lastIndexOf("-") + 1));
export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const isMemory = (record) => !["observation", "turn", "action"].includes(record.kind);
export const isTranscribed = (record) => ["turn", "action"].includes(record.kind);
export const isLive = (record) => ["committed", "action_safe"].includes(record.state);

export function textOf({ id, record, session, reading }) {
  if (!record) return session.name;
  if (record.erased) return `${record.tool ?? id} (erased)`;
  if (record.kind === "turn" && !reading) return "(all that the session had read so far)";
  const slot = [record.subject, record.attribute].filter(Boolean).join(" · ");
  return record.text || slot || (record.value === null ? "(no text)" : plain(record.value));
}

export const excerpt = (card) =>
  textOf(card)
    .slice(0, EXCERPT_CHARS + 1)
    .replace(/\s+/g, " ");

export function kindOf({ record, reading, sender }) {
  if (!record) return "session";
  if (record.kind === "action" && record.approval) return "request";
  if (reading?.role === "tool") return "tool result";
  if (sender && reading?.role === "user") return "message";
  return reading?.role ? `${reading.role} turn` : spaced(record.kind);
}

// How it stands, as `{ tone, label }`, the weightiest first. What is withheld is never green.
export function marks({ record, session, expired, early, waits }) {
  const mark = (tone, label = spaced(tone)) => ({ tone, label });
  if (!record) {
    if (session.tainted) return [mark("quarantined", "tainted")];
    return session.rebuilt ? [mark("action_safe", rebuiltAs(session.rebuilt))] : [];
  }
  const withheld = [
    record.suspended && mark("quarantined", "suspended"),
    expired && mark("superseded", "expired"),
    early && mark("superseded", "not yet valid"),
    (record.disputed || waits.includes("disputes")) && mark("quarantined", "disputed"),
  ].filter(Boolean);
  const state = record.state !== "raw" && !record.erased && !(isLive(record) && withheld.length);
  const outdated = record.kind === "passage" && record.state === "superseded";
  const doubted = record.in_doubt && !isTranscribed(record);
  const void_ = record.approval && record.state !== "raw";
  return [
    record.erased && mark("revoked", "erased"),
    state &&
      (doubted
        ? mark("tentative", "in doubt")
        : mark(record.state, outdated ? "out of date" : undefined)),
    ...withheld,
    record.approval && record.kind === "action"
      ? !void_ && mark(APPROVALS[record.approval] ?? "raw", `approval ${record.approval}`)
      : record.outcome && mark(OUTCOMES[record.outcome] ?? "raw", spaced(record.outcome)),
    waits.includes("contradicted") && mark("quarantined", "contradicted"),
  ].filter(Boolean);
}

export const chiefMark = (card) => marks(card)[0] ?? { tone: "raw", label: "recorded" };
