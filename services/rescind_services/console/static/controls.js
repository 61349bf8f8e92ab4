// Buttons, fields and pagers. Each shows a piece of state, and changes it.

import { sleep } from "./api.js";
import { h } from "./dom.js";
import { set } from "./state.js";
import { withZone } from "./times.js";
import { spaced } from "./words.js";

const TYPING_MS = 200;

export const button = (label, onclick, style, attributes) =>
  h(
    style ? `button.${style}` : "button",
    { type: "button", key: label, onclick, ...attributes },
    label,
  );

// A fetcher waits for this first, so that what is still being typed is abandoned before it is sent.
export const typing = (question) => (Object.keys(question).length ? sleep(TYPING_MS) : null);

// The filters that are filled in.
export const given = (filters) =>
  Object.fromEntries(
    Object.entries(filters)
      .map(([name, value]) => [name, value.trim()])
      .filter(([, value]) => value),
  );

// Makes fields for the values of `state`. `changed` is called before the page is drawn again.
export function fields(state, changed) {
  const bound = (name, property = "value") => ({
    [property]: state[name] ?? "",
    oninput({ target }) {
      changed?.();
      set(state, { [name]: target[property] });
    },
  });
  const labelled = (label, control) => h("label", { key: label }, h("span", label), control);
  const input = (name, attributes) =>
    h("input", { autocomplete: "off", ...bound(name), ...attributes });
  const option = ([value, label]) => h("option", { key: value, value }, label);
  return {
    search: (name, label, attributes) =>
      input(name, { type: "search", placeholder: label, "aria-label": label, ...attributes }),
    text: (name, label, attributes) => labelled(label, input(name, attributes)),
    // `read` is what `readTime` made of it.
    time: (name, label, { time, error } = {}) =>
      h(
        "div.moment",
        { key: label },
        labelled(
          label,
          input(name, {
            placeholder: "YYYY-MM-DD HH:MM",
            "aria-invalid": error && "true",
            "aria-describedby": `about-${name}`,
          }),
        ),
        h(
          error ? "p.meta.error" : "p.meta",
          { id: `about-${name}` },
          error ?? (time && withZone(time)),
        ),
      ),
    area: (name, label) => labelled(label, h("textarea", { rows: 3, ...bound(name) })),
    tick: (name, label) =>
      h("label.tick", h("input", { type: "checkbox", ...bound(name, "checked") }), label),
    choice: (name, label, options) =>
      labelled(label, h("select", { "aria-label": label, ...bound(name) }, options.map(option))),
  };
}

export const anyOf = (words) => [["", "any"], ...words.split(" ").map((w) => [w, spaced(w)])];

// `state.trail` holds the cursor of each page that was turned to. `next` is null on the last.
export function pager(state, next, summary) {
  const turn = (trail) => set(state, { trail, scrolled: 0 });
  return h(
    "footer.pager.row",
    h("span.meta.grow", summary),
    (state.trail.length > 0 || next !== null) && [
      button("Previous", () => turn(state.trail.slice(0, -1)), "small", {
        disabled: !state.trail.length,
      }),
      button("Next", () => turn([...state.trail, next]), "small", { disabled: next === null }),
    ],
  );
}

export const firstPage = (state) => Object.assign(state, { trail: [], scrolled: 0 });

// A list that is where it was left when the operator comes back to it.
export const scroller = (state, label, rows) =>
  h(
    "ul.scroller",
    {
      key: state.trail?.join(),
      "aria-label": label,
      onscroll: ({ target }) => (state.scrolled = target.scrollTop),
      mounted: (list) => (list.scrollTop = state.scrolled),
    },
    rows,
  );

// Up and down arrows move among a container's search box and links.
export function arrowKeys(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = [...event.currentTarget.querySelectorAll("[type=search], a.item")];
  if (!step || !stops.includes(event.target)) return;
  stops[stops.indexOf(event.target) + step]?.focus();
  event.preventDefault();
}

export function download(name, value) {
  const file = new Blob([JSON.stringify(value, null, 2), "\n"], { type: "application/json" });
  const href = URL.createObjectURL(file);
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}
