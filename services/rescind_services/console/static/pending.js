// Everything that waits for an operator, each with what can be done about it.

import { ask, button, fill, h, notify } from "./dom.js";
import { confirmRecord } from "./record.js";
import { sessionItem } from "./sessions.js";
import { excerpt, idLink, number, spaced, summary } from "./words.js";

const ROWS_SHOWN = 100;

export const pendingCount = (pending) =>
  Object.values(pending).reduce((n, list) => n + list.length, 0);

export function pendingView(space) {
  const element = h("div.page.stack");

  const decide =
    (label, question, operation, fields = {}) =>
    (record) =>
      button(label, async () => {
        const signed = await ask({ ...question, verb: label, signed: operation !== "settle" });
        if (!signed) return;
        await space.call(operation, { action: record.id, ...fields, ...signed });
        notify("Recorded.");
        await refresh();
      });
  const settle = (label, outcome, text) =>
    decide(label, { title: "Settle this action?", text }, "settle", { outcome });
  const acknowledge = decide(
    "Acknowledge",
    {
      title: "Has this been dealt with?",
      text: "It leaves this list, and the gate allows the same call again.",
    },
    "acknowledge",
  );
  const happened = settle(
    "It happened",
    "done",
    "Say so only if you have checked that it took effect.",
  );
  const failed = settle(
    "It did not",
    "failed",
    "Say so only if you have checked that it had no effect.",
  );
  const undone = settle(
    "It was undone",
    "compensated",
    "Say so only if its effect has been reversed.",
  );
  const stands = settle("It was not undone", "done", "Its compensation will be owed again.");
  const confirm = (record) =>
    !record.erased &&
    button("Confirm…", async () => (await confirmRecord(space, record)) && refresh());
  const review = (record) => h("a", { href: space.link("records", record.id) }, "Review or revoke");

  const answer = (verb, operation, text) => (record) =>
    button(verb, async () => {
      const signed = await ask({ title: `${verb} ${record.text}?`, text, verb });
      if (!signed) return;
      await space.call(operation, { request: record.id, ...signed });
      notify("Recorded.");
      await refresh();
    });
  const approve = answer("Approve", "approve", "It may then run once. Give your name.");
  const deny = answer("Deny", "deny", "The model is told your note. Give your name.");

  const groups = {
    approvals: ["Approvals", "These calls wait for a person.", () => [review, approve, deny]],
    irreversible: [
      "Irreversible",
      "These reached the outside world on a basis that was taken back.",
      () => [acknowledge],
    ],
    compensations: ["Compensation owed", "Undo each, then say so.", () => [undone, acknowledge]],
    in_doubt: [
      "In doubt",
      "These were authorised and never settled. Find out what happened.",
      (record) => (record.outcome === "compensating" ? [undone, stands] : [happened, failed]),
    ],
    disputes: [
      "Disputes",
      "Sources of equal authority disagree. Confirm one side or revoke the other.",
      () => [review, confirm],
    ],
    quarantined: ["In quarantine", "No agent is served these.", () => [review, confirm]],
  };

  const task = (record, actions) =>
    h(
      "li.item.task",
      h(
        "div.stack",
        h("span.text.clamp", excerpt(record)),
        h(
          "span.row.meta",
          idLink(space, record.id),
          summary(record),
          record.reason && h("span", `${spaced(record.reason)}${record.cause ? ":" : ""}`),
          record.cause && idLink(space, record.cause),
        ),
      ),
      h(
        "div.row",
        actions(record).map((action) => action(record)),
      ),
    );
  const section = (heading, advice, all, row) =>
    all.length > 0 &&
    h(
      "section.stack",
      { "aria-label": heading },
      h("div", h("h2", `${heading} (${number(all.length)})`), h("p.faint", advice)),
      h("ul.card", all.slice(0, ROWS_SHOWN).map(row)),
      all.length > ROWS_SHOWN && h("p.meta", `The oldest ${ROWS_SHOWN} are shown.`),
    );

  async function show() {
    const pending = await space.call("get_pending");
    fill(
      element,
      h("div.row", h("h1.grow", { tabindex: -1 }, "Pending"), button("Refresh", refresh)),
      !pendingCount(pending) && h("p.card.empty", "Nothing is waiting for you."),
      Object.entries(groups).map(([name, [heading, advice, actions]]) =>
        section(heading, advice, pending[name], (record) => task(record, actions)),
      ),
      section(
        "Tainted sessions",
        ["These cannot go on until they are rebuilt, as ", h("code", "rescind replay"), " does."],
        pending.sessions,
        (session) => sessionItem(space, session),
      ),
    );
  }
  const refresh = () => show().then(() => element.querySelector("h1").focus());

  return { element, show };
}
