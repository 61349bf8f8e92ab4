// All that is held on one owner, to read, to export and to erase.

import { caller } from "./api.js";
import { listed, notesOf, section } from "./cards.js";
import { button, download, fields, typing } from "./controls.js";
import { h } from "./dom.js";
import { follow } from "./live.js";
import { decide } from "./dialog.js";
import { eraseOwner } from "./repairs.js";
import { kept, link, notify, route } from "./state.js";
import { count, isMemory, plain } from "./words.js";

const state = () => kept("owner", { owner: "" });

// The name is handed over in memory, so that it stays out of the address.
export const ownerLink = (owner) =>
  h("a", { href: link("owners"), onclick: () => Object.assign(state(), { owner }) }, owner);

async function fetchHoldings(call, question) {
  await typing(question);
  const pages = [await call("list_holdings", question)];
  while (pages.at(-1).cursor !== null) {
    pages.push(await call("list_holdings", { ...question, after: pages.at(-1).cursor }));
  }
  const all = (name) => [...new Map(pages.flatMap((p) => p[name]).map((x) => [x.id, x])).values()];
  return Object.fromEntries(["records", "sessions", "grants", "notes"].map((n) => [n, all(n)]));
}

// A pasted name often brings a space with it, and a stored one may have one of its own.
async function fetchOwner(call, { owner }) {
  const held = await fetchHoldings(call, { owner });
  const isEmpty = Object.values(held).every((all) => !all.length);
  return isEmpty && owner !== owner.trim()
    ? fetchOwner(call, { owner: owner.trim() })
    : { owner, held };
}

// It is fetched afresh, and is the file that `rescind export --owner` writes.
async function save(owner) {
  const { space } = route();
  try {
    const held = await fetchHoldings(caller(space), { owner });
    download("holdings.json", { owner, space, exported_at: new Date(), ...held });
    notify("Exported. The file is plain JSON, and no later erasure reaches it.");
  } catch (error) {
    notify(`Nothing was exported. ${error.message}`);
  }
}

export function ownerView() {
  const { owner } = state();
  const mounted = (box) => box.focus();
  return h(
    "div.panel.card.sheet",
    h(
      "div.stack.filters",
      h("h1", "What is held on an owner"),
      fields(state()).search("owner", "The owner's exact name", { mounted }),
    ),
    owner.trim()
      ? follow(fetchOwner, { owner }, (found) => holdings(found.owner, found.held))
      : h("p.empty", "An owner is the person or customer whom a record is about."),
  );
}

const withdraw = ({ id, tool }) =>
  decide(
    "Withdraw…",
    () => ({
      title: "Withdraw this grant?",
      verb: "Withdraw",
      signed: "optional",
      naming: () => ({ Tool: tool }),
      text: "No more calls are made under it. Those that were made stand.",
      request: () => ["revoke", { records: [id] }],
      done: "Withdrawn",
    }),
    "small",
  );

function holdings(owner, { records, sessions, grants, notes }) {
  const tally = Object.entries({ record: records, session: sessions, grant: grants, note: notes });
  if (!tally.some(([, all]) => all.length))
    return h("p.empty", "Nothing is held under this name. Capitals and accents count.");
  const list = (heading, all) => listed("owner", heading, all.map(({ id }) => id).reverse());
  const ofKind = (kind) => records.filter((record) => record.kind === kind);
  const grant = ({ id, tool, arguments: allowed, by, uses, revoked }) =>
    h(
      "li",
      { key: id },
      h("p.text", `${tool}(${allowed ? plain(allowed) : "any arguments"})`),
      h("p.meta.text", `By ${by}, ${revoked ? "revoked" : `${count(uses, "use")} left`}`),
      !revoked && uses > 0 && withdraw({ id, tool }),
    );
  return [
    h(
      "div.row.tally",
      h("span.meta.grow", tally.map(([noun, all]) => count(all.length, noun)).join(", ")),
      button("Export", () => save(owner)),
      eraseOwner(owner),
    ),
    h(
      "div.scroller.holdings",
      list("Memories", records.filter(isMemory)),
      list("Observations", ofKind("observation")),
      list("Actions", ofKind("action")),
      list("Sessions", sessions),
      list("Turns", ofKind("turn")),
      grants.length > 0 &&
        section("Grants", { total: grants.length }, h("ul.lines", grants.map(grant))),
      notesOf(notes),
    ),
  ];
}
