// The search box and its results, beside the record that is open.

import { arrowKeys, fill, h } from "./dom.js";
import { recordPane } from "./record.js";
import { excerpt, summary } from "./words.js";

const RESULTS = 50;
const TYPING_MS = 200;
const ID = /^[a-z0-9]+-[1-9][0-9]*$/;

export function recordsView(space) {
  const results = h("ul", { "aria-label": "Results" });
  const detail = h("div");
  let open, timer;
  let searches = 0;
  let shows = 0;

  function markOpen() {
    for (const link of results.querySelectorAll("a")) {
      if (link.dataset.id === open) link.setAttribute("aria-current", "true");
      else link.removeAttribute("aria-current");
    }
  }

  // The query stays out of the address, where the browser's history would keep it past an erasure.
  async function search() {
    clearTimeout(timer);
    const mine = ++searches;
    const query = box.value.trim();
    const byId = ID.test(query) ? await space.records([query]) : [];
    const found = query
      ? await space.call("recall", { query, limit: RESULTS, any_state: true })
      : [];
    if (mine !== searches) return;
    const focused = results.contains(document.activeElement) && document.activeElement.dataset.id;
    const item = (record) =>
      h(
        "li",
        h(
          "a.item",
          { href: space.link("records", record.id), "data-id": record.id },
          h("span.text.clamp", excerpt(record)),
          summary(record),
        ),
      );
    const hint = query ? "Nothing matches." : "Search by words, or paste an id.";
    const all = [...byId, ...found];
    fill(results, all.length ? all.map(item) : h("li.empty", hint));
    markOpen();
    [...results.querySelectorAll("a")].find((link) => link.dataset.id === focused)?.focus();
  }

  async function show(id) {
    const mine = ++shows;
    open = id;
    markOpen();
    if (!id) {
      fill(detail, h("p.empty", "Open a record to see what it came from and what came from it."));
      return box.focus();
    }
    try {
      const pane = await recordPane(space, id, search);
      if (mine === shows) fill(detail, pane).querySelector("h1").focus();
    } catch (error) {
      if (error.status !== 404) throw error;
      if (mine === shows) fill(detail, h("p.empty", error.message));
    }
  }

  const box = h("input", {
    type: "search",
    placeholder: "Search records  ( / )",
    "aria-label": "Search records",
    autocomplete: "off",
    oninput() {
      clearTimeout(timer);
      timer = setTimeout(search, TYPING_MS);
    },
  });
  const onsubmit = (event) => {
    event.preventDefault();
    search();
  };
  search();
  const finder = h("div.finder", { onkeydown: arrowKeys }, h("form", { onsubmit }, box), results);
  return { element: h("div.split", finder, detail), show };
}
