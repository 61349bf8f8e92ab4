// Signing in, choosing a space, and showing the view that the address names.

import { Problem, Space, spaces, token } from "./api.js";
import { fill, h, notify } from "./dom.js";
import { eventsView, Feed } from "./events.js";
import { pendingCount, pendingView } from "./pending.js";
import { recordsView } from "./search.js";
import { sessionsView } from "./sessions.js";
import { number } from "./words.js";

const VIEWS = {
  records: ["Records", recordsView],
  pending: ["Pending", pendingView],
  sessions: ["Sessions", sessionsView],
  events: ["Events", eventsView],
};
// A busy space has events all the time, and the pending queue is not cheap to count.
const RECOUNT_MS = 3000;

const byId = (id) => document.getElementById(id);
const waiting = h("span.badge.quarantined", { hidden: true });
let space, feed, mounted;
let turn = 0;

async function enter(name) {
  const entered = new Space(name);
  const head = await entered.head();
  feed?.stop();
  [space, feed, mounted] = [entered, new Feed(entered, head), null];
  let timer;
  const recount = async () => {
    timer = null;
    const total = pendingCount(await entered.call("get_pending"));
    if (space === entered) fill(waiting, number(total)).hidden = !total;
  };
  feed.addEventListener("events", () => (timer ??= setTimeout(recount, RECOUNT_MS)));
  feed.addEventListener("connection", ({ detail: connected }) => {
    byId("live").className = `live dot ${connected ? "action_safe" : "quarantined"}`;
    fill(byId("live"), connected ? "Live" : "Reconnecting").hidden = false;
  });
  recount();
}

async function route() {
  const mine = ++turn;
  const [wanted, named, id] = location.hash.split("/").slice(1).map(decodeURIComponent);
  if (!space || space.name !== wanted) {
    const names = await spaces();
    byId("sign-out").hidden = !token.get();
    if (!names.length) return fill(byId("main"), h("p.empty", "This ledger has no spaces yet."));
    if (!names.includes(wanted)) {
      if (wanted) notify(`There is no space named ${wanted}.`);
      return location.replace(new Space(names[0]).link("records"));
    }
    await enter(wanted);
    if (mine !== turn) return;
    const options = names.map((name) => h("option", { selected: name === wanted }, name));
    fill(byId("space"), options).hidden = false;
  }
  const view = Object.hasOwn(VIEWS, named) ? named : "records";
  const tab = ([name, [label]]) =>
    h(
      "a",
      { href: space.link(name), "aria-current": name === view && "page" },
      label,
      name === "pending" && waiting,
    );
  fill(byId("nav"), Object.entries(VIEWS).map(tab));
  document.title = `${VIEWS[view][0]} · ${space.name} · Rescind`;
  if (mounted?.view !== view) {
    mounted?.leave?.();
    mounted = { view, ...VIEWS[view][1](space, feed) };
    fill(byId("main"), mounted.element).focus();
  }
  await mounted.show(id);
}

function signIn(problem) {
  const refused = token.get() && problem?.message;
  token.clear();
  feed?.stop();
  space = mounted = null;
  for (const id of ["space", "live", "sign-out"]) byId(id).hidden = true;
  fill(byId("nav"));
  // Anything else cannot be sent in a header.
  const secret = h("input", { type: "password", required: true, pattern: "\\s*[!-~]+\\s*" });
  const onsubmit = (event) => {
    event.preventDefault();
    token.set(secret.value.trim());
    start();
  };
  const form = h(
    "form.page.narrow.stack.card",
    { onsubmit },
    h("h1", "Sign in"),
    h("p.faint", "Use an operator's token. ", h("code", "rescind token create"), " makes one."),
    h("label", "Token", secret),
    refused && h("p.error", { role: "alert" }, refused),
    h("button.primary", "Sign in"),
  );
  fill(byId("main"), form);
  secret.focus();
}

// An agent's token is valid, and is refused only when it asks for a space's head.
const start = () =>
  route().catch((error) =>
    error.status === 403 && !space ? signIn(error) : Promise.reject(error),
  );

addEventListener("unhandledrejection", (event) => {
  const error = event.reason;
  if (error instanceof Problem) event.preventDefault();
  if (error.status !== 401) notify(error.message);
  else if (space || !byId("main").firstChild || token.get()) signIn(error);
});
addEventListener("hashchange", start);
addEventListener("keydown", (event) => {
  if (event.key !== "/" || !space || event.target.matches("input")) return;
  event.preventDefault();
  if (mounted?.view === "records") document.querySelector("[type=search]").focus();
  else location.hash = space.link("records");
});
byId("space").addEventListener("change", ({ target }) => {
  location.hash = new Space(target.value).link(mounted?.view ?? "records");
});
byId("sign-out").addEventListener("click", () => signIn());
start();
