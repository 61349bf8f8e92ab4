// The gateway's HTTP API. Paths are relative, so the console also works under a proxy's prefix.

const PATIENCE_MS = 60_000;

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
    // The same request may yet succeed, and a command may have been carried out already.
    this.passing = [0, 408, 429].includes(status) || status >= 500;
  }
}

// Kept for this tab alone, and never in a cookie or a URL.
const stored = (key) => ({
  get: () => sessionStorage.getItem(key),
  set: (value) => sessionStorage.setItem(key, value),
  clear: () => sessionStorage.removeItem(key),
});
export const token = stored("rescind.token");
// The name with which the operator last signed a decision.
export const signer = stored("rescind.operator");

// An integer that a double cannot hold keeps its digits, and JSON.stringify writes them back.
export function parse(text) {
  const exact = (_, value, { source } = {}) => {
    if (!Number.isInteger(value) || Number.isSafeInteger(value)) return value;
    return source ? JSON.rawJSON(source) : `about ${value}`;
  };
  return JSON.parse(text, /\d{16}/.test(text) ? exact : undefined);
}

export async function send(path, { body, signal } = {}) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  if (body) headers["Content-Type"] = "application/json";
  const patience = new AbortController();
  const timer = setTimeout(() => patience.abort(), PATIENCE_MS);
  let response, text;
  try {
    response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers,
      body: JSON.stringify(body),
      signal: AbortSignal.any([patience.signal, signal].filter(Boolean)),
    });
    text = await response.text();
    if (response.ok) return parse(text);
  } catch {
    throw new Problem(0, "The gateway did not answer.");
  } finally {
    clearTimeout(timer);
  }
  const explained = response.headers.get("content-type")?.includes("problem+json");
  const problem = new Problem(
    response.status,
    explained ? parse(text).detail : `The gateway answered ${response.status}.`,
  );
  if (problem.status === 401) dispatchEvent(new CustomEvent("refused", { detail: problem }));
  throw problem;
}

// A function that makes requests of one space, unless it is told another. `rebuilds` is the
// console's own route.
export const caller =
  (usual, signal) =>
  (operation, body = {}, space = usual) => {
    const name = encodeURIComponent(space);
    const path =
      operation === "rebuilds" ? `rebuilds/${name}` : `../v1/spaces/${name}/${operation}`;
    return send(path, { body, signal });
  };

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
