// Loading, and keeping what was loaded true.
//
// A view never holds data. While it is drawn it says what it needs, with `follow`, and is given
// that or nothing. So:
//   - data is known by its space and its question, and can never be shown for another;
//   - what a drawing did not ask for is dropped, and its request is abandoned;
//   - all the rest is loaded again when the ledger's head moves, and a failure takes its place.

import { caller, Problem, send, sleep } from "./api.js";
import { h } from "./dom.js";
import { redraw, route } from "./state.js";

const POLL_MS = 1000;
// An answer or a view that is later than this is no longer called live.
const LATE_MS = 5000;
// Memories expire and approvals lapse with no entry in the log.
const OLDEST_MS = 30_000;
// However busy a space is, the gateway spends most of its time on others than this page.
const REST_FOR_WORK = 3;

const loads = new Map();
const names = new Map();
let pulse = null;

class Load {
  constructor(fetcher, question) {
    Object.assign(this, { fetcher, question, space: route().space, trueAt: Date.now() });
    this.start();
  }

  async start() {
    this.stop();
    const { signal } = (this.request = new AbortController());
    const [began, head] = [Date.now(), pulse.head];
    const outcome = await this.fetcher(caller(this.space, signal), this.question).then(
      (value) => ({ value, error: null }),
      (error) => ({ value: undefined, error }),
    );
    if (signal.aborted) return;
    const restUntil = Date.now() + Math.min((Date.now() - began) * REST_FOR_WORK, OLDEST_MS);
    Object.assign(this, outcome, { head, began, trueAt: began, restUntil, request: null });
    if (this.error && !(this.error instanceof Problem)) reportError(this.error);
    redraw();
  }

  stop() {
    this.request?.abort();
  }

  check(now) {
    const current = this.head === pulse.head && !this.error?.passing;
    if (current) this.trueAt = now;
    const due = !current || now - this.began > OLDEST_MS;
    if (due && !this.request && now >= this.restUntil) this.start();
  }
}

// `{ value, error }` of `fetcher(call, question)`. Both are missing until it has answered.
export function load(fetcher, question) {
  if (!names.has(fetcher)) names.set(fetcher, names.size);
  const key = JSON.stringify([route().space, names.get(fetcher), question]);
  if (!loads.has(key)) loads.set(key, new Load(fetcher, question));
  return Object.assign(loads.get(key), { wanted: true });
}

export function follow(fetcher, question, draw) {
  const loaded = load(fetcher, question);
  if (loaded.value !== undefined) return draw(loaded.value);
  if (!loaded.error) return h("p.empty.loading", "Loading…");
  return h(
    "div.empty.stack",
    h("p.error.text", { role: "alert" }, loaded.error.message),
    loaded.error.passing &&
      h("p", h("button", { type: "button", onclick: () => loaded.start() }, "Try again")),
  );
}

// Spans one drawing of the page, which is of `space` or of none.
export function drawing(space, draw) {
  if (pulse?.space !== space) {
    pulse = space ? { space, head: null, trouble: null } : null;
    if (pulse) watch(pulse);
  }
  for (const each of loads.values()) each.wanted = false;
  draw();
  for (const [key, each] of loads) {
    if (each.wanted) continue;
    each.stop();
    loads.delete(key);
  }
}

export function reload() {
  for (const each of loads.values()) each.start();
}

export const head = () => pulse.head;
export const trouble = () => pulse.trouble;

export function connection() {
  if (pulse.trouble) return "No answer";
  if (pulse.head === null) return "Connecting";
  const late = (each) => each.error?.passing || Date.now() - each.trueAt > LATE_MS;
  return [...loads.values()].some(late) ? "Catching up" : "Live";
}

async function watch(mine) {
  let shown;
  const report = (changes) => {
    if (pulse !== mine) return;
    const isBack = mine.trouble && !changes.trouble;
    if (isBack) for (const each of loads.values()) each.restUntil = 0;
    Object.assign(mine, changes);
    if (!mine.trouble) for (const each of loads.values()) each.check(Date.now());
    const now = `${connection()} ${mine.head} ${mine.trouble}`;
    if (now !== shown) redraw();
    shown = now;
  };
  while (pulse === mine) {
    const late = setTimeout(() => report({ trouble: "The gateway does not answer." }), LATE_MS);
    const changes = await send(`heads/${encodeURIComponent(mine.space)}`).then(
      (head) => ({ head, trouble: null }),
      // Nothing stays on show of a space that was deleted.
      (error) => ({ trouble: error.message, head: error.passing ? mine.head : null }),
    );
    clearTimeout(late);
    report(changes);
    await sleep(POLL_MS);
  }
}
