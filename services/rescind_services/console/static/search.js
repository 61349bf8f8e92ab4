// Finding records, beside the one that is open. Whole words match, so results can be counted.
// The ledger selects them as `revoke` does, and "Revoke all" names exactly those that it found.

import { describe, row } from "./cards.js";
import {
  anyOf,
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
import { follow } from "./live.js";
import { recordPane } from "./record.js";
import { revokeAll } from "./repairs.js";
import { kept, set } from "./state.js";
import { readTime, withZone } from "./times.js";
import { count, number } from "./words.js";

const PAGE = 50;
const REQUESTS_A_STRETCH = 10;
const SESSIONS = 3;
const CLOSEST = 10;
const KINDS =
  "observation turn action belief summary profile preference lesson passage index_entry shared_copy";
const STATES = "raw tentative validated committed action_safe quarantined superseded revoked";
const LABELS = {
  containing: "Words",
  owner: "Owner",
  written_by: "Agent",
  source: "Source",
  tool: "Tool",
  in_session: "Session",
  kind: "Kind",
  state: "State",
  since: "From",
  until: "Until",
};

// `stretches` is how far back to look. Each is several requests, and writers go in between.
async function fetchResults(call, { filters, stretches, start }) {
  await typing(filters);
  const { containing } = filters;
  let [ids, after] = [[], 0];
  const requests = stretches * (Object.keys(filters).length ? REQUESTS_A_STRETCH : 1);
  for (let n = 0; n < requests && after !== null; n += 1) {
    const page = await call("find_records", { ...filters, after });
    [ids, after] = [ids.concat(page.items), page.cursor];
  }
  const wordsAlone = containing && Object.keys(filters).length === 1 && !start;
  const sessions = wordsAlone
    ? (await call("list_sessions", { containing, newest_first: true, limit: SESSIONS })).items
    : [];
  const closest =
    wordsAlone && !ids.length && !sessions.length
      ? await call("recall", { query: containing, limit: CLOSEST, any_state: true })
      : [];
  const shown = [...sessions, ...closest]
    .map(({ id }) => id)
    .concat(ids.slice(start, start + PAGE));
  return {
    ids,
    complete: after === null,
    inexact: closest.length > 0,
    cards: await describe(call, shown),
  };
}

// What the fields From and Until say, each as `{ time }` or `{ error }` if it is filled in.
function period(typed) {
  const [since, until] = [typed.since, typed.until].map((text) => text && readTime(text));
  const backwards = new Date(until?.time) <= new Date(since?.time);
  return { since, until: backwards ? { error: "This is not after From." } : until };
}

export function recordsView(id) {
  const state = kept("search", { filters: {}, stretches: 1, trail: [], unfolded: false });
  const field = fields(state.filters, () => Object.assign(firstPage(state), { stretches: 1 }));
  const typed = given(state.filters);
  const times = period(typed);
  const unreadable = times.since?.error || times.until?.error;
  const filters = given({
    ...typed,
    since: times.since?.time ?? "",
    until: times.until?.time ?? "",
  });
  const narrowing = Object.keys(typed).filter((name) => name !== "containing").length;
  const mounted = (box) => id || box.focus();
  const form = h(
    "div.stack.filters",
    h(
      "div.row.nowrap",
      field.search("containing", "Search records, actions, sessions and ids", { mounted }),
      id &&
        button(
          narrowing ? `Filters (${narrowing})` : "Filters",
          () => set(state, { unfolded: !state.unfolded }),
          null,
          { key: "filters", "aria-expanded": String(state.unfolded) },
        ),
    ),
    (!id || state.unfolded || unreadable) &&
      h(
        "div.fields",
        ["owner", "written_by", "source", "tool", "in_session"].map((n) =>
          field.text(n, LABELS[n]),
        ),
        field.choice("kind", "Kind", anyOf(KINDS)),
        field.choice("state", "State", anyOf(STATES)),
        ["since", "until"].map((name) => field.time(name, LABELS[name], times[name])),
      ),
  );
  const question = { filters, stretches: state.stretches, start: state.trail.at(-1) ?? 0 };
  return h(
    "div.split",
    { "data-open": Boolean(id) },
    h(
      "div.finder.panel",
      { onkeydown: arrowKeys },
      form,
      unreadable
        ? h("p.empty", "Nothing is searched until each time can be read.")
        : follow(fetchResults, question, (found) => results(state, question, found, id)),
    ),
    id && h("div.opened", recordPane(id)),
  );
}

function results(state, { filters, start }, { ids, complete, inexact, cards }, open) {
  const next = start + PAGE < ids.length ? start + PAGE : null;
  const range = ids.length > PAGE && `${number(start + 1)}–${number(next ?? ids.length)}`;
  const worded = ([name, value]) => [
    LABELS[name],
    ["since", "until"].includes(name) ? withZone(value) : value,
  ];
  const naming = Object.fromEntries(Object.entries(filters).map(worded));
  const records = cards.filter((card) => card.record);
  return [
    h(
      "div.row.tally",
      h(
        "span.meta.grow",
        count(ids.length, "record"),
        !complete && " so far; there are older ones to search",
      ),
      !complete &&
        button("Search further", () => set(state, { stretches: state.stretches + 1 }), "small"),
      ids.length > 0 &&
        Object.keys(filters).length > 0 &&
        revokeAll(
          `Revoke ${complete ? "all" : "these"} ${number(ids.length)}…`,
          ids,
          records,
          naming,
        ),
    ),
    filters.tool &&
      filters.kind !== "action" &&
      h(
        "p.hint.meta",
        "This is what the tool said. For all of its calls, choose the kind “action”.",
      ),
    scroller(state, "Results", [
      inexact && h("li.empty", "No record has these very words. The closest are:"),
      !cards.length && h("li.empty", "Nothing matches."),
      cards.map((card) => row(card, { current: card.id === open })),
    ]),
    (range || start > 0) && pager(state, next, range),
  ];
}
