// One space under many: which include which, and what a repair reaches in those that include it.

import { gist, section } from "./cards.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { follow, load } from "./live.js";
import { kept, link, set } from "./state.js";
import { count, number } from "./words.js";

// Each space whose actions are quoted takes a request.
const FIRST_SPACES = 5;
const FIRST_ACTIONS = 3;

const fetchIncludes = (call) => call("get_includes");
const actionsOf = ({ irreversible, compensations }) => [...irreversible, ...compensations];

// The spaces with the most actions come first.
async function fetchReached(call, asked) {
  const spaces = Object.entries(await call("reached", asked))
    .map(([space, repair]) => ({ space, repair, cards: [] }))
    .sort((a, b) => actionsOf(b.repair).length - actionsOf(a.repair).length);
  for (const each of spaces.slice(0, FIRST_SPACES)) {
    const ids = actionsOf(each.repair).slice(0, FIRST_ACTIONS);
    if (ids.length) each.cards = await call("describe", { ids }, each.space);
  }
  return spaces;
}

function tally({ irreversible, compensations, used, in_doubt, sessions }, included) {
  const memories = used.filter((id) => !included.has(id)).length;
  const parts = [
    irreversible.length && count(irreversible.length, "irreversible action"),
    compensations.length && `${count(compensations.length, "compensation")} owed`,
    memories && `${count(memories, "memory", "memories")} that used it`,
    in_doubt.length && `${number(in_doubt.length)} in doubt`,
    sessions.length && count(sessions.length, "tainted session"),
  ];
  return parts.filter(Boolean).join(", ") || "It was read there, and nothing came of that.";
}

// `taken` are the records of this space that the repair takes back.
export function reachedElsewhere(repair, taken, name) {
  // A preview of this is a dry run of its own, so it is made only where it can find something.
  const isShared = repair.id || load(fetchIncludes).value?.included_by.length > 0;
  if (!isShared || !taken.length) return null;
  const asked = repair.id ? { repair: repair.id } : { records: taken };
  const { value, error } = load(fetchReached, asked);
  if (value ? !value.length : repair.id && !error) return null;
  const state = kept(`spaces ${name}`, { all: false });
  const included = new Set(taken);
  const line = ({ space, repair: theirs, cards }) =>
    h(
      "li",
      { key: space },
      h("a", { href: link("repairs", theirs.id, space) }, space),
      h("p.meta", tally(theirs, included)),
      cards.map((card) => h("a.item", { href: link("records", card.id, space) }, gist(card))),
    );
  return section(
    "In the spaces that include this one",
    { tone: "quarantined", total: value?.length, advice: "Only those that your token may open." },
    follow(fetchReached, asked, (spaces) => [
      h("ul.lines", (state.all ? spaces : spaces.slice(0, FIRST_SPACES)).map(line)),
      !state.all &&
        spaces.length > FIRST_SPACES &&
        button(`Show all ${number(spaces.length)}`, () => set(state, { all: true }), "link"),
    ]),
  );
}

export function ties() {
  const { includes = [], included_by = [] } = load(fetchIncludes).value ?? {};
  const named = (space) => [" ", h("a", { href: link("documents", null, space) }, space)];
  return [
    includes.length > 0 && h("p.faint", "Its agents also recall from:", includes.map(named)),
    included_by.length > 0 &&
      h(
        "details",
        h("summary", `Included by ${count(included_by.length, "space")}`),
        h("p", included_by.map(named)),
      ),
  ];
}
