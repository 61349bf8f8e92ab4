// What a call rests on, as a person needs it to approve or to review the call.

import { idLink, listed, section } from "./cards.js";
import { h } from "./dom.js";
import { link } from "./state.js";
import { plain, spaced } from "./words.js";

const MOST_LISTS = 10;
const REFUSALS = {
  ungrounded: "A value has no trusted source.",
  immature: "What it rests on is not action-safe.",
  needs_grant: "It needs a grant, and has none.",
};

export const overruling = ({ overrules }) =>
  overrules.map((reason) => REFUSALS[reason] ?? `It is refused as ${spaced(reason)}.`).join(" ");

export const overruled = ({ record }) =>
  record.overrules.length > 0 &&
  h("p.standing.revoked", h("b", "Approving overrules the gate. "), overruling(record));

export function grounds({ record, quotes }) {
  const line = ([path, id]) => {
    const { value, before, match, after } = quotes[path] ?? {};
    const quoted = before || match;
    return h(
      "li",
      h("code.text", path, value !== undefined && ` = ${plain(value).slice(0, 300)}`),
      id
        ? [
            " from ",
            quoted
              ? h(
                  "a.text",
                  { href: link("records", id) },
                  "“",
                  before,
                  match && h("mark", match),
                  after,
                  "”",
                )
              : idLink(id),
          ]
        : h("span.error", " has no ground"),
    );
  };
  const lines = Object.entries(record.grounds).map(line);
  return lines.length > 0 && section("Grounds", {}, h("ul.lines", lines));
}

// All that it rests on besides its grounds. Each list takes a request, so many calls give only ids.
export function basis({ id, record }, among = 1) {
  const grounded = new Set(Object.values(record.grounds));
  const ids = record.basis.filter((each) => !grounded.has(each));
  if (!ids.length) {
    return (
      !grounded.size &&
      section("It rests on", {}, h("p.faint", "No memory: only on its conversation."))
    );
  }
  return among > MOST_LISTS
    ? section(
        "It rests on",
        {},
        h(
          "p.row",
          ids.map((each) => idLink(each)),
        ),
      )
    : listed(`${id} basis`, "It rests on", ids);
}
