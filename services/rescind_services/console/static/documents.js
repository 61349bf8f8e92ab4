// The documents that sources have synced, each with its passages and its versions.

import { badges, content, describe, describeWhole, facts, idLink, listed } from "./cards.js";
import {
  arrowKeys,
  button,
  fields,
  firstPage,
  given,
  pager,
  scroller,
  typing,
} from "./controls.js";
import { h } from "./dom.js";
import { ties } from "./includes.js";
import { follow } from "./live.js";
import { revokeDocument, taintLine } from "./repairs.js";
import { kept, link, set } from "./state.js";
import { when } from "./times.js";
import { count, number, readersOf } from "./words.js";

const PASSAGES_A_PAGE = 50;

// A name is content, and stays out of the address. Any of its passages stands for a document.
const linkTo = ({ versions: [{ passages, replaced }] }) =>
  link("documents", passages[0] ?? replaced[0]);

async function fetchDocuments(call, { filters: { name, source }, after }) {
  await typing({ ...(name && { name }), ...(source && { source }) });
  if (!name) return call("list_documents", { source, after });
  return { items: [await call("get_document", { name, source })], cursor: null };
}

async function fetchDocument(call, { id, start }) {
  const { kind, subject, source } = (await describe(call, [id]))[0]?.record ?? {};
  if (kind !== "passage" || !subject) return null;
  const info = await call("get_document", { name: subject, source });
  const shown = info.versions[0].passages.slice(start, start + PASSAGES_A_PAGE);
  return { info, start, cards: await describeWhole(call, shown) };
}

function row(info) {
  const [{ id, passages, synced_at }] = info.versions;
  return h(
    "li",
    { key: id },
    h(
      "a.item",
      { href: linkTo(info) },
      h("span.text.clamp", info.name),
      h(
        "span.row.meta",
        h("span.text", info.source),
        h("span", passages.length ? count(passages.length, "passage") : "removed"),
        info.readers.length > 0 && h("span.text", `readers: ${readersOf(info)}`),
        h("span", when(synced_at)),
      ),
    ),
  );
}

export function documentsView(id) {
  if (id) {
    const state = kept(`document ${id}`, { trail: [] });
    return follow(fetchDocument, { id, start: state.trail.at(-1) ?? 0 }, (loaded) =>
      loaded
        ? documentPage(state, loaded)
        : h("p.empty", "There is no such document, or it was erased."),
    );
  }
  const state = kept("documents", { filters: {}, trail: [] });
  const field = fields(state.filters, () => firstPage(state));
  const question = { filters: given(state.filters), after: state.trail.at(-1) ?? 0 };
  return h(
    "div.panel.card.sheet",
    { onkeydown: arrowKeys },
    h(
      "div.stack.filters",
      h("h1", "Documents"),
      ties(),
      h(
        "div.fields",
        field.text("name", "Exact name", { type: "search" }),
        field.text("source", "Source"),
      ),
    ),
    follow(fetchDocuments, question, ({ items, cursor }) => [
      scroller(state, "Documents", [
        items.map(row),
        !items.length && h("li.empty", "No documents. `rescind sync` stores a folder of them."),
      ]),
      pager(state, cursor, `Page ${state.trail.length + 1}, in the order of their last change`),
    ]),
  );
}

function documentPage(state, { info, start, cards }) {
  const { name, source, metadata, versions } = info;
  const total = versions[0].passages.length;
  const end = start + cards.length;
  const wasEdited = versions.some(({ replaced }) => replaced.length);
  return h(
    "div.panel.card.sheet",
    h(
      "div.stack.filters",
      h(
        "div.row",
        h("h1.text.grow", name),
        wasEdited && revokeDocument(info, cards, { outdated: true }),
        revokeDocument(info, cards, { outdated: false }),
      ),
      facts({
        Source: source,
        Readers: readersOf(info) || "every agent",
        Metadata: Object.keys(metadata).length > 0 && h("code", JSON.stringify(metadata)),
      }),
    ),
    h(
      "div.document",
      scroller(state, "Passages", [
        cards.map(passage),
        !total && h("li.empty", "Its source no longer has it."),
      ]),
      h(
        "aside.scroller.report.stack",
        { "aria-label": "Versions" },
        h("h2", "Versions"),
        versions.map(version),
      ),
    ),
    total > PASSAGES_A_PAGE &&
      pager(
        state,
        end < total ? end : null,
        `Passages ${number(start + 1)}–${number(end)} of ${number(total)}`,
      ),
  );
}

function passage(card) {
  const { id, record, taints } = card;
  const { heading = "" } = record.metadata;
  // Its text begins with its heading, for a search to find.
  const text = record.text.startsWith(`${heading}\n`)
    ? record.text.slice(heading.length).trimStart()
    : record.text;
  return h(
    `li.turn.stack.${taints.length ? "revoked" : "raw"}`,
    { key: id },
    h("span.row.meta", h("b.text.grow", heading), badges(card), idLink(id)),
    content(id, text),
    taints.map((taint) => h("p.meta", taintLine(taint, id))),
  );
}

// What a version changed is loaded only once it is opened, since there may be a hundred.
function version({ id, synced_at, passages, replaced }, place, versions) {
  const state = kept(`version ${id}`, { open: place === 0 });
  const earlier = versions[place + 1];
  const added = earlier ? [...new Set(passages).difference(new Set(earlier.passages))] : [];
  const size = passages.length ? count(passages.length, "passage") : "removed";
  return h(
    "div.stack",
    { key: id },
    h(
      "div.row",
      h("span.grow", `${when(synced_at)}, ${size}`),
      added.length + replaced.length > 0 &&
        button(
          state.open ? "Hide changes" : "Show changes",
          () => set(state, { open: !state.open }),
          "link",
          { key: "changes" },
        ),
    ),
    state.open && [
      listed(id, "New wording", added, { tone: "action_safe" }),
      listed(id, "Old wording", replaced, { tone: "superseded" }),
    ],
  );
}
