// Building the page. Strings only ever become text nodes.

const NOTICE_MS = 6000;
const NAME = "rescind.operator";

// h("a.item", { href }, "text", child). Children that are null, false or "" are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value || value === 0) element.setAttribute(name, value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

let noticeTimer;

export function notify(text) {
  const notice = fill(document.getElementById("notice"), text);
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => fill(notice), NOTICE_MS);
}

// It ignores presses while its work is under way. Errors reach the page's handler.
export function button(label, work, style) {
  let busy = false;
  const onclick = async () => {
    if (busy) return;
    busy = true;
    await Promise.resolve(work()).finally(() => (busy = false));
  };
  return h(style ? `button.${style}` : "button", { type: "button", onclick }, label);
}

// Why and by whom, which the ledger seals with the change.
export function signature() {
  const note = h("input", { autocomplete: "off" });
  const by = h("input", { autocomplete: "name", value: localStorage.getItem(NAME) });
  return {
    fields: [h("label", "Reason", note), h("label", "Your name", by)],
    read() {
      localStorage.setItem(NAME, by.value);
      return { note: note.value || null, by: by.value || null };
    },
  };
}

// Resolves to the signature (or {} if none is wanted), or to null if the operator backs out.
export function ask({ title, text, verb, signed = true }) {
  const sign = signed && signature();
  const cancel = button("Cancel", () => dialog.close());
  const onsubmit = (event) => {
    event.preventDefault();
    dialog.close("yes");
  };
  const dialog = h(
    "dialog",
    { "aria-label": title },
    h(
      "form.stack",
      { onsubmit },
      h("h2", title),
      h("p.faint", text),
      sign && sign.fields,
      h("div.row.end", cancel, h("button.primary", verb)),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue ? (sign ? sign.read() : {}) : null);
    }),
  );
}

// Up and down arrows move among a container's links and fields.
export function arrowKeys(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  const stops = [...event.currentTarget.querySelectorAll("input, a")];
  stops[stops.indexOf(event.target) + step]?.focus();
  event.preventDefault();
}
