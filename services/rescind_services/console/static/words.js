// How records are put into words, the same in every view.

// A record may hold a megabyte, and a list shows a line or two of it.
const EXCERPT_CHARS = 300;
const OUTCOMES = { done: "action_safe", failed: "revoked", in_doubt: "quarantined" };
const APPROVALS = { waiting: "tentative", approved: "action_safe", denied: "revoked" };

export const spaced = (name) => name.replaceAll("_", " ");
export const number = (n) => n.toLocaleString("en");
export const count = (n, noun, nouns = `${noun}s`) => `${number(n)} ${n === 1 ? noun : nouns}`;
export const ordinal = (id) => Number(id.slice(id.lastIndexOf("-") + 1));
export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));
export const isMemory = (record) => !["observation", "turn", "action"].includes(record.kind);
export const isLive = (record) => ["committed", "action_safe"].includes(record.state);

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const when = (time) => TIME.format(new Date(time));

export function textOf({ record, session, reading }) {
  if (!record) return session.name;
  if (record.erased) return record.tool ? `${record.tool} (erased)` : "(erased)";
  if (record.kind === "turn" && !reading) return "(all that the session had read so far)";
  const slot = [record.subject, record.attribute].filter(Boolean).join(" · ");
  return record.text || slot || (record.value === null ? "(no text)" : plain(record.value));
}

export const excerpt = (card) =>
  textOf(card)
    .slice(0, EXCERPT_CHARS + 1)
    .replace(/\s+/g, " ");

export function kindOf({ record, reading }) {
  if (!record) return "session";
  if (record.kind === "action" && record.approval) return "request";
  if (reading?.role === "tool") return "tool result";
  return reading?.role ? `${reading.role} turn` : spaced(record.kind);
}

// How it stands, as `{ tone, label }`, the weightiest first. What is withheld is never green.
export function marks({ record, session, expired, early, waits }) {
  const mark = (tone, label = spaced(tone)) => ({ tone, label });
  if (!record) {
    if (session.tainted) return [mark("quarantined", "tainted")];
    const rebuilt = session.rebuilt?.mode === "rewind" ? "rewound" : "rebuilt";
    return session.rebuilt ? [mark("action_safe", rebuilt)] : [];
  }
  const withheld = [
    record.suspended && mark("quarantined", "suspended"),
    expired && mark("superseded", "expired"),
    early && mark("superseded", "not yet valid"),
    (record.disputed || waits.includes("disputes")) && mark("quarantined", "disputed"),
  ].filter(Boolean);
  const state = record.state !== "raw" && !(isLive(record) && withheld.length);
  const void_ = record.approval && record.state !== "raw";
  return [
    record.erased && mark("revoked", "erased"),
    state && mark(record.state),
    ...withheld,
    record.approval && record.kind === "action"
      ? !void_ && mark(APPROVALS[record.approval] ?? "raw", `approval ${record.approval}`)
      : record.outcome && mark(OUTCOMES[record.outcome] ?? "raw", spaced(record.outcome)),
  ].filter(Boolean);
}

export const chiefMark = (card) => marks(card)[0] ?? { tone: "raw", label: "recorded" };
