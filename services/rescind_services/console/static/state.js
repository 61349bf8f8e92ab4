// All that the page is drawn from, besides what it loads: the address, and what was typed or chosen.

const NOTICE_MS = 8000;

const spaces = new Map();
let noticeTimer;

export const page = { notice: "", decision: null };

export const redraw = () => dispatchEvent(new Event("redraw"));

// #/space/view/id. Names and searches stay out of it, or history would keep them past an erasure.
export function route() {
  const [, space, view, id] = location.hash.split("/");
  return { space, view: view || "records", id };
}

export const link = (view, id, space = route().space) =>
  `#/${[space, view, id].filter(Boolean).join("/")}`;

// A view's filters, page and selection. Each space has its own, and they last while the tab does.
export function kept(name, initial = {}) {
  const key = `${route().space} ${name}`;
  if (!spaces.has(key)) spaces.set(key, initial);
  return spaces.get(key);
}

export const forget = () => spaces.clear();

export function set(state, changes) {
  Object.assign(state, changes);
  redraw();
}

export function notify(notice) {
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => set(page, { notice: "" }), NOTICE_MS);
  set(page, { notice });
}
