// How records are put into words, the same in every view.

import { h } from "./dom.js";

// A record may hold a megabyte, and a list shows a line or two of it.
const EXCERPT_CHARS = 300;

export const spaced = (name) => name.replaceAll("_", " ");
export const number = (n) => n.toLocaleString("en");
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
export const ordinal = (id) => Number(id.slice(id.lastIndexOf("-") + 1));
export const isMemory = (record) => !["observation", "turn", "action"].includes(record.kind);

export const when = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function textOf(record) {
  if (record.erased) return "(erased)";
  return (
    record.text || [record.subject, record.attribute].filter(Boolean).join(" · ") || "(no text)"
  );
}

export const excerpt = (record) => textOf(record).slice(0, EXCERPT_CHARS).replace(/\s+/g, " ");

export function kindOf(record) {
  if (record.kind === "action") return `action, ${spaced(record.outcome)}`;
  const speaker = record.message?.role ?? record.message?.type;
  return typeof speaker === "string" ? `${spaced(speaker.slice(0, 24))} turn` : spaced(record.kind);
}

export const badge = (tone, label = spaced(tone)) => h(`span.badge.${tone}`, label);

export const idLink = (space, id) => h("a.id", { href: space.link("records", id) }, id);

export const summary = (record) =>
  h(
    "span.row.meta",
    badge(record.state),
    record.disputed && badge("quarantined", "disputed"),
    record.suspended && badge("quarantined", "suspended"),
    h("span", kindOf(record)),
    h("span.text", record.source),
  );
