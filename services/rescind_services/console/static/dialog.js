// The one way in which the console changes anything. A decision is described by:
//
//   title, verb, text   what the dialog says; `danger` makes the button red
//   about               the cards that the operator saw. Their versions go with the request.
//   detail(card, of)    more to show under each of those
//   effects(cards)      what else it will change, if no dry run can say
//   caution(cards)      a warning that stays beside the button
//   objection(cards)    why it cannot be made for these together
//   naming()            facts to show in their place
//   signed              if it takes a reason and a name: "optional", "named" or "required" (both);
//                       or "reference", if it takes only the operator's own reference
//   values, form        its options, and the fields for them
//   request(values)     [operation, body]; or `each(card)`, for one request a card
//   report(reply, name, values)  what a dry run foresees, and then what happened
//   fates(reply)        the same, for the graph
//   done                what to say afterwards
//   next(reply)         buttons under the last report
//   after(reply)        what to do once the dialog is out of the way

import { caller, signer } from "./api.js";
import { describeWhole, facts, row } from "./cards.js";
import { button, fields, typing } from "./controls.js";
import { h } from "./dom.js";
import { follow, load, reload, trouble } from "./live.js";
import { notify, page, redraw, route, set } from "./state.js";
import { count, number } from "./words.js";

const REDRAW_EVERY = 20;
const UNSURE = "It may or may not have been carried out.";

const randomKey = () => `console-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
const versions = (cards) => Object.fromEntries(cards.map((card) => [card.id, card.version]));

// A button that opens the decision that `describe` returns.
export const decide = (label, describe, style) =>
  button(label, () => open(describe()), style, { disabled: Boolean(trouble()) });

function open(described) {
  const values = { note: "", by: signer.get() ?? "", reference: "", ...described.values };
  const decision = { about: [], ...described, values, space: route().space, id: randomKey() };
  set(page, { decision: { ...decision, phase: "asking" } });
}

export function closeDialog() {
  const unsure = page.decision?.phase === "unsure";
  document.querySelector("dialog")?.close();
  set(page, { decision: null });
  if (unsure) notify(UNSURE);
}

// Following a link also closes the dialog, and then the link says where to go.
function dismiss() {
  const { phase, after, requests } = page.decision;
  closeDialog();
  if (phase === "done") after?.(requests[0].reply);
}

async function rehearse(call, [operation, body]) {
  await typing(body.text ? body : {});
  return call(operation, { ...body, dry_run: true });
}

// The dry run of a decision, or `{ error }` if its fields do not make a request.
function previewOf({ request, values }) {
  try {
    return load(rehearse, request(values));
  } catch (error) {
    if (!(error instanceof SyntaxError)) throw error;
    return { error };
  }
}

// What the open decision is foreseen to do, for the graph behind it.
export function foreseen() {
  const { decision } = page;
  const reply = decision?.fates && decision.phase === "asking" && previewOf(decision).value;
  return reply ? decision.fates(reply) : null;
}

function signatureOf({ signed, values: { note, by, reference } }) {
  if (signed === "reference") return { reference: reference.trim() || null };
  if (signed) signer.set(by);
  return signed && { note: note.trim() || null, by: by.trim() || null };
}

// The requests are made once. If one gets no answer, it is sent again as it was, with its key.
async function carryOut(decision, cards) {
  const { values, each } = decision;
  const signature = signatureOf(decision);
  const make = ([operation, body], seen) => ({
    operation,
    body: { ...body, ...signature, key: randomKey(), unchanged: versions(seen) },
  });
  decision.requests ??= each
    ? cards.map((card) => make(each(card), [card]))
    : [make(decision.request(values), cards)];
  set(decision, { phase: "sending", error: null });
  let failure;
  for (const [place, request] of decision.requests.entries()) {
    if (request.answered || page.decision !== decision) continue;
    try {
      request.reply = await caller(decision.space)(request.operation, request.body);
    } catch (error) {
      if (error.passing || error.status === 401) {
        failure = error;
        break;
      }
      request.refusal = error.message;
    }
    request.answered = true;
    if (place % REDRAW_EVERY === 0 && decision.requests.length > 1) redraw();
  }
  reload();
  conclude(decision, failure);
}

function conclude(decision, failure) {
  const { requests, about, each, report, done } = decision;
  const made = requests.filter((request) => request.answered && !request.refusal).length;
  const refusal = requests.find((request) => request.refusal)?.refusal;
  const left = each ? about.length - made : 0;
  const outcome = !(each && about.length > 1)
    ? `${done}.`
    : `${done}: ${number(made)}.${left ? ` Left as they were: ${number(left)}. ${refusal ?? ""}` : ""}`;
  if (page.decision !== decision) {
    notify(failure ? `${failure.message} ${UNSURE}` : made ? outcome : refusal);
  } else if (failure) {
    set(decision, {
      phase: "unsure",
      error: `${failure.message} ${UNSURE} It is safe to try again.`,
    });
  } else if (!made) {
    set(decision, { phase: "asking", requests: null, error: `Nothing was changed: ${refusal}` });
  } else if (report) {
    set(decision, { phase: "done" });
  } else {
    closeDialog();
    notify(outcome);
    decision.after?.(requests[0].reply);
  }
}

// Each of these moves the head, and drawing a long list again each time would hold up the rest.
export const isSendingMany = () =>
  page.decision?.phase === "sending" && page.decision.requests.length > 1;

export function dialog() {
  const { decision } = page;
  if (!decision) return null;
  const finished = decision.phase === "done";
  const title = finished ? decision.done : decision.title;
  const oncancel = (event) => {
    event.preventDefault();
    dismiss();
  };
  return h(
    "dialog",
    { key: decision.id, "aria-label": title, oncancel, mounted: (element) => element.showModal() },
    h("h2", { key: title, tabindex: -1, mounted: (heading) => heading.focus() }, title),
    finished ? outcome(decision) : question(decision),
  );
}

function outcome({ id, report, next, requests: [{ reply }] }) {
  return [
    h("div.body.stack", report(reply, `${id} done`)),
    h("footer.row.end", next?.(reply), button("Close", dismiss)),
  ];
}

function question(decision) {
  const { about, each, values, phase, report } = decision;
  const asking = phase === "asking";
  const ids = isSendingMany() ? [] : about.map((card) => card.id);
  const now = load(describeWhole, ids).value;
  const latest = versions(now ?? []);
  const same = about.filter((card) => latest[card.id] === card.version);
  const changed = asking && now ? about.length - same.length : 0;
  const blocked = changed > 0 && !(each && same.length);
  const preview = asking && report && !blocked && previewOf(decision);
  const objection = asking && now && decision.objection?.(now);
  const informed = now && !blocked && !objection && !trouble() && (!preview || preview.value);
  const ready = asking ? informed : phase === "unsure";
  const field = fields(values);
  // Nothing else on the page depends on these, so typing in them draws nothing.
  const signing = (name, ...neededIf) => ({
    required: neededIf.includes(decision.signed),
    pattern: ".*\\S.*",
    oninput: ({ target }) => (values[name] = target.value),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    if (ready) carryOut(decision, same);
  };
  // Enter in a field destroys nothing: only the button does.
  const onkeydown = (event) =>
    decision.danger &&
    event.key === "Enter" &&
    event.target.matches("input") &&
    event.preventDefault();
  return h(
    "form",
    { onsubmit, onkeydown },
    h(
      "div.body.stack",
      decision.naming && facts(decision.naming()),
      follow(
        describeWhole,
        ids,
        (cards) => !decision.naming && subjects(decision, cards, objection),
      ),
      h("p.faint", decision.text),
      !blocked && decision.form && h("fieldset.stack", { disabled: !asking }, decision.form(field)),
      preview?.error instanceof SyntaxError && h("p.error", preview.error.message),
      preview?.question &&
        follow(rehearse, preview.question, (r) => report(r, decision.id, values)),
    ),
    h(
      "footer.stack",
      changed > 0 && h("p.error", { role: "alert" }, staleness(changed, about.length, blocked)),
      [objection, asking && now && decision.caution?.(now)].map(
        (warning) => warning && h("p.error", { role: "alert" }, warning),
      ),
      decision.error && h("p.error.text", { role: "alert" }, decision.error),
      decision.signed &&
        h(
          "fieldset.columns",
          { disabled: !asking },
          decision.signed === "reference"
            ? field.text("reference", "Your reference, which is never erased", signing("reference"))
            : [
                field.text("note", "Reason", signing("note", "required")),
                field.text("by", "Your name", signing("by", "required", "named")),
              ],
        ),
      h(
        "div.row.end",
        h("span.meta.grow", progress(decision)),
        button(asking ? "Cancel" : "Close", closeDialog),
        h(
          decision.danger ? "button.danger" : "button.primary",
          { disabled: !ready },
          phase === "unsure" ? "Try again" : decision.verb,
        ),
      ),
    ),
  );
}

const subjects = ({ detail, effects, phase }, cards, objection) => [
  cards.length > 0 &&
    h(
      "ul.subjects",
      { "aria-label": "About" },
      cards.map((card) => [row(card), detail && h("li.detail.stack", detail(card, cards.length))]),
    ),
  phase === "asking" && !objection && effects?.(cards),
];

function staleness(changed, all, blocked) {
  const what =
    all === 1 ? "This has" : `${number(changed)} of these ${changed === 1 ? "has" : "have"}`;
  return `${what} changed since you saw it, ${blocked ? "so cancel and look again" : "and will be left out"}.`;
}

function progress({ phase, requests, report }) {
  if (phase === "asking") return report && "This is a preview.";
  const answered = requests.filter((request) => request.answered).length;
  if (requests.length > 1)
    return `${number(answered)} of ${count(requests.length, "decision")} sent`;
  return phase === "sending" && "Waiting for the gateway…";
}
