// The frame of the page, and the view that the address names. All of it is drawn on every change.

import { button } from "./controls.js";
import { closeDialog, dialog, isSendingMany } from "./dialog.js";
import { documentsView } from "./documents.js";
import { h, show } from "./dom.js";
import { eventsView } from "./events.js";
import { repairsView } from "./history.js";
import { connection, drawing, head, trouble } from "./live.js";
import { ownerView } from "./owner.js";
import { pendingBadge, pendingView } from "./pending.js";
import { recordsView } from "./search.js";
import { sessionsView } from "./sessions.js";
import { access, enter, signInView, signOut } from "./signin.js";
import { link, page, route } from "./state.js";
import { token } from "./api.js";

const VIEWS = {
  records: ["Records", recordsView],
  pending: ["Pending", pendingView],
  repairs: ["Repairs", repairsView],
  sessions: ["Sessions", sessionsView],
  documents: ["Documents", documentsView],
  owners: ["Owners", ownerView],
  events: ["Events", eventsView],
};
const TONES = { Live: "action_safe", "No answer": "revoked" };

function draw() {
  const { space: named, view: wanted, id } = route();
  const space = access.spaces?.includes(named) ? named : undefined;
  const view = Object.hasOwn(VIEWS, wanted) ? wanted : "records";
  if (access.spaces?.length && !named) location.replace(link(view, null, access.spaces[0]));
  document.title = space ? `${VIEWS[view][0]} · ${space} · Rescind` : "Rescind";
  drawing(space, () => {
    // Nothing is loaded until the head is known, or a write in between would be missed.
    const ready = space && head() !== null;
    const content = ready ? !isSendingMany() && VIEWS[view][1](id) : !space && signInView(named);
    show(
      document.body,
      bar(space, view, ready),
      space && trouble() && warning(ready),
      h("main", { key: `${space} ${view}` }, content),
      ready && dialog(),
      h("div.notice.text", { role: "status" }, page.notice),
    );
  });
}

function bar(space, view, ready) {
  const tab = ([name, [label]]) =>
    h(
      "a",
      { href: link(name), "aria-current": name === view && "page" },
      label,
      name === "pending" && ready && pendingBadge(),
    );
  const onchange = ({ target }) => (location.hash = link(view, null, target.value));
  return h(
    "header.bar",
    h("span.brand", h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Rescind"),
    access.spaces?.length &&
      h(
        "select",
        { "aria-label": "Space", value: space ?? "", onchange, onfocus: enter },
        access.spaces.map((name) => h("option", { key: name }, name)),
      ),
    h("nav", { "aria-label": "Views" }, space && Object.entries(VIEWS).map(tab)),
    space && h(`span.live.dot.${TONES[connection()] ?? "quarantined"}`, connection()),
    access.spaces && token.get() && button("Sign out", () => signOut(), "quiet"),
  );
}

const warning = (ready) =>
  h(
    "p.warning",
    { role: "alert" },
    trouble(),
    ready && " What you see may be out of date, so decisions are switched off.",
  );

addEventListener("redraw", draw);
// A graph is painted in the colours of the moment.
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
addEventListener("hashchange", () => {
  closeDialog();
  if (!access.spaces?.includes(route().space)) enter();
});
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, textarea, select");
  if (event.key !== "/" || typing || page.decision || !access.spaces) return;
  event.preventDefault();
  const box = document.querySelector("[type=search]");
  if (box) box.focus();
  else location.hash = link("records");
});
draw();
enter();
