// Finding out what the token opens, and asking for one that opens something.

import { send, signer, token } from "./api.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { forget, page, set } from "./state.js";

// `spaces` once signed in. Otherwise `asking` for a token, or a `failure`, or neither as yet.
export const access = { spaces: null, asking: false, failure: null };
let attempts = 0;

export async function enter() {
  const mine = ++attempts;
  const { spaces, named, error } = await send("access").catch((error) => ({ error }));
  if (mine !== attempts) return;
  if (error?.status === 403) signOut(`This is not an operator's token: ${error.message}.`);
  else if (error) set(access, { failure: error.message });
  else if (spaces.length || !named) set(access, { spaces, asking: false, failure: null });
  else signOut(`This token is only for ${named.join(", ")}, and there is no such space.`);
}

export function signOut(failure = null) {
  attempts += 1;
  token.clear();
  signer.clear();
  forget();
  Object.assign(page, { decision: null, notice: "" });
  set(access, { spaces: null, asking: true, failure });
}

// The other requests that were on their way are refused too, and have nothing to add.
addEventListener("refused", ({ detail }) => {
  if (token.get()) signOut(detail.message);
  else if (!access.asking) signOut();
});

function onsubmit(event) {
  event.preventDefault();
  const secret = event.target.secret.value.trim().replace(/^(authorization:\s*)?bearer\s+/i, "");
  event.target.reset();
  // Anything else cannot be sent in a header.
  if (!/^[!-~]+$/.test(secret)) return signOut("That is not a token. Paste it again, by itself.");
  token.set(secret);
  enter();
}

export function signInView(named) {
  const failure = access.failure && h("p.error.text", { role: "alert" }, access.failure);
  if (access.asking) {
    const mounted = (input) => input.focus();
    return h(
      "form.page.narrow.stack.card",
      { onsubmit },
      h("h1", "Sign in"),
      h("p.faint", "Use an operator's token. ", h("code", "rescind token create"), " makes one."),
      h(
        "label",
        "Token",
        h("input", { type: "password", name: "secret", required: true, mounted }),
      ),
      failure,
      h("button.primary", "Sign in"),
    );
  }
  if (!access.spaces && !failure) return h("p.empty.loading", "Loading…");
  const absent = access.spaces?.length
    ? `There is no space named ${named} that you may open.`
    : "This ledger has no spaces yet.";
  return h(
    "div.page.narrow.stack.card",
    failure || h("p.text", absent),
    button("Try again", enter),
  );
}
