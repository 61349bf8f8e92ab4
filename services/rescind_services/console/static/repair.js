// What a revocation would reach, and then what it did.

import { button, fill, h, signature } from "./dom.js";
import { excerpt, number } from "./words.js";

// A repair can reach a million records. The graph has the rest.
const ROWS_SHOWN = 8;
// For each list of a repair: its heading, its colour, and the label of its records in the graph.
const LISTS = {
  irreversible: ["Already happened, cannot be undone", "revoked", "irreversible"],
  compensations: ["Compensation owed", "tentative", "compensate"],
  revoked: ["Revoked", "revoked", "revoke"],
  quarantined: ["Quarantined until rebuilt", "quarantined", "quarantine"],
  restored: ["Restored", "action_safe", "restore"],
};

async function sections(space, repair) {
  const names = Object.keys(LISTS).filter((name) => repair[name].length);
  const ids = names.flatMap((name) => repair[name].slice(0, ROWS_SHOWN));
  const records = new Map((await space.records(ids)).map((record) => [record.id, record]));
  const section = (heading, tone, all, row) =>
    h(
      `section.${tone}`,
      { "aria-label": heading },
      h("h3.row", h("span.dot.grow", heading), h("span.badge", number(all.length))),
      h(
        "ul",
        all.slice(0, ROWS_SHOWN).map((each) => h("li", row(each))),
      ),
      all.length > ROWS_SHOWN && h("p.meta", `and ${number(all.length - ROWS_SHOWN)} more`),
    );
  const record = (id) =>
    h("a.text.clamp", { href: space.link("records", id) }, excerpt(records.get(id)));
  // By id, since a session's name is content and would stay in the browser's history.
  const shown = repair.sessions.slice(0, ROWS_SHOWN);
  const infos = await Promise.all(shown.map((name) => space.call("get_session", { name })));
  const session = (name) =>
    h("a.text", { href: space.link("sessions", infos[shown.indexOf(name)].id) }, name);
  return [
    names.map((name) => section(LISTS[name][0], LISTS[name][1], repair[name], record)),
    shown.length > 0 && section("Sessions to rebuild", "quarantined", repair.sessions, session),
  ];
}

function fates(repair) {
  const entries = Object.entries(LISTS).reverse();
  return new Map(
    entries.flatMap(([name, [, tone, label]]) => repair[name].map((id) => [id, { tone, label }])),
  );
}

export async function previewPanel(space, record, { graph, onCancel, onDone }) {
  const reach = h("div.stack");
  const restore = h("input", { type: "checkbox", checked: true, onchange: () => rehearse() });
  const request = () => ({ records: [record.id], restore: restore.checked });
  async function rehearse() {
    const asked = request();
    const repair = await space.call("revoke", { ...asked, dry_run: true });
    const listed = await sections(space, repair);
    if (asked.restore !== restore.checked) return;
    fill(reach, listed);
    graph.foresee(fates(repair));
  }
  await rehearse();
  const sign = signature();
  const revoke = async () => onDone(await space.call("revoke", { ...request(), ...sign.read() }));
  // Enter in a field does not revoke: only the button does.
  const onsubmit = (event) => event.preventDefault();
  return h(
    "div.stack",
    { onkeydown: (event) => event.key === "Escape" && onCancel() },
    h(
      "div",
      h("h2", { tabindex: -1 }, "If you revoke this"),
      h("p.meta", "Nothing has changed yet."),
    ),
    reach,
    h(
      "form.stack",
      { onsubmit },
      h("div.columns", sign.fields),
      h("label", restore, "Bring back the values that it displaced"),
      h("div.row.end", button("Cancel", onCancel), button("Revoke", revoke, "danger")),
    ),
  );
}

export async function repairPanel(space, repair, onClose) {
  return [
    h("h2", { tabindex: -1 }, "What the revocation reached"),
    await sections(space, repair),
    h(
      "div.row.end",
      h("a", { href: space.link("pending") }, "See what is pending"),
      button("Close", onClose),
    ),
  ];
}
