// One record: its lineage, its details and history, and what an operator can do with it.

import { ask, button, fill, h, notify } from "./dom.js";
import { Graph } from "./graph.js";
import { previewPanel, repairPanel } from "./repair.js";
import { badge, excerpt, idLink, isMemory, spaced, summary, textOf, when } from "./words.js";

// In each direction. The graph stays quick well past this; fetching its records does not.
const MOST_EDGES = 20_000;
const HISTORY_SHOWN = 50;

export async function confirmRecord(space, record) {
  const signed = await ask({
    title: "Confirm this memory?",
    text: "It will win its slot, and agents may act on it. If it came from something that was taken back, it is issued anew without that.",
    verb: "Confirm",
  });
  if (!signed) return null;
  const confirmed = await space.call("confirm", { record: record.id, ...signed });
  notify(confirmed.id === record.id ? "Confirmed." : `Confirmed as a new record, ${confirmed.id}.`);
  return confirmed;
}

async function load(space, id) {
  const record = await space.call("get", { id });
  const { subject, attribute, owner } = record;
  const trace = (direction) => space.call("lineage", { id, direction, limit: MOST_EDGES });
  const [up, down, history, session] = await Promise.all([
    trace("up"),
    trace("down"),
    attribute ? space.call("history", { subject, attribute, owner }) : [],
    record.session && space.call("get_session", { name: record.session }).catch(() => null),
  ]);
  const edges = [...up, ...down];
  const ids = new Set([id, ...edges.flatMap((edge) => [edge.parent, edge.child])]);
  const records = await space.records([...ids]);
  const cut = up.length === MOST_EDGES || down.length === MOST_EDGES;
  return { record, history, session, lineage: { root: id, records, edges, cut } };
}

export async function recordPane(space, id, onChange) {
  const pane = h("article.record");

  async function draw(repair) {
    const loaded = await load(space, id);
    const { record } = loaded;
    const graph = new Graph(
      loaded.lineage,
      (other) => (location.hash = space.link("records", other)),
    );
    const aside = h("aside.stack");
    const changed = (done) => Promise.all([draw(done), onChange()]);
    const details = () => {
      graph.foresee(null);
      fill(aside, detailsOf(space, loaded));
    };
    const back = () => {
      details();
      heading.focus();
    };
    const preview = async () => {
      const panel = await previewPanel(space, record, { graph, onCancel: back, onDone: changed });
      fill(aside, panel).querySelector("h2").focus();
    };
    const confirm = async () => {
      const confirmed = await confirmRecord(space, record);
      if (confirmed?.id === id) await changed().then(() => pane.querySelector("h1").focus());
      else if (confirmed) location.hash = space.link("records", confirmed.id);
    };
    const confirmable =
      isMemory(record) && !record.erased && ["committed", "quarantined"].includes(record.state);
    const heading = h("h1.text.clamp", { tabindex: -1 }, excerpt(record));
    const header = h(
      "header.row",
      h("div.stack.grow", heading, h("div.row", summary(record), h("span.id.faint", record.id))),
      confirmable && button("Confirm…", confirm),
      record.state !== "revoked" && button("Revoke…", preview),
    );
    if (repair) fill(aside, await repairPanel(space, repair, back));
    else details();
    fill(pane, header, graph.element, aside);
    if (repair) aside.querySelector("h2").focus();
  }

  await draw();
  return pane;
}

function detailsOf(space, { record, history, session }) {
  const json = (value) => value !== null && h("code.text", JSON.stringify(value, null, 1));
  const facts = {
    Text: textOf(record),
    Subject: record.subject,
    Attribute: record.attribute,
    Value: json(record.value),
    Owner: record.owner,
    Writer: record.agent,
    Source: `${record.source}, authority ${record.authority}`,
    Session: session && h("a", { href: space.link("sessions", session.id) }, session.name),
    Recorded: when(record.created_at),
    "Valid from": record.valid_from && when(record.valid_from),
    "Valid until": record.valid_until && when(record.valid_until),
    Reason: record.reason && spaced(record.reason),
    "Because of": record.cause && idLink(space, record.cause),
    Readers: record.readers.map((any) => any.join(" or ")).join("; and "),
    Scope: json(record.scope),
    Effect: record.effect && `${record.effect}, ${record.gated ? "gated" : "not gated"}`,
    Result: json(record.result),
    Metadata: Object.keys(record.metadata).length > 0 && json(record.metadata),
  };
  const rows = Object.entries(facts).filter(([, value]) => value);
  const past = (other) =>
    h(
      `li.${other.state}`,
      h("a.text.clamp", { href: space.link("records", other.id) }, excerpt(other)),
      h("span.row.meta", badge(other.state), when(other.created_at)),
    );
  return [
    h("h2", "Details"),
    h(
      "dl",
      rows.map(([name, value]) => [h("dt", name), h("dd.text", value)]),
    ),
    history.length > 0 &&
      h(
        "section",
        { "aria-label": "History" },
        h("h2", "History of this slot"),
        h("ol", history.slice(-HISTORY_SHOWN).reverse().map(past)),
        history.length > HISTORY_SHOWN && h("p.meta", `The latest ${HISTORY_SHOWN} are shown.`),
      ),
  ];
}
