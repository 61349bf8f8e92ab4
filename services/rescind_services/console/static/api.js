// The gateway's HTTP API. Paths are relative, so the console also works under a proxy's prefix.

const TOKEN = "rescind.token";
const PAGE_ITEMS = 1000;
const RECONNECT_MS = 2000;

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// Kept for this tab alone, and never in a cookie or a URL.
export const token = {
  get: () => sessionStorage.getItem(TOKEN),
  set: (secret) => sessionStorage.setItem(TOKEN, secret),
  clear: () => sessionStorage.removeItem(TOKEN),
};

async function send(path, { body, signal } = {}) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const post = body && {
    method: "POST",
    headers: { ...headers, "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(path, { headers, signal, ...post }).catch(() => {
    throw new Problem(0, "The gateway did not answer, so a change may or may not have been made.");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Problem(response.status, problem.detail ?? `The gateway answered ${response.status}.`);
}

export const spaces = async () => (await send("../v1/spaces")).json();

export class Space {
  constructor(name) {
    this.name = name;
    this.path = `../v1/spaces/${encodeURIComponent(name)}`;
  }

  async call(operation, body = {}) {
    return (await send(`${this.path}/${operation}`, { body })).json();
  }

  async head() {
    return (await send(`heads/${encodeURIComponent(this.name)}`)).json();
  }

  async records(ids) {
    const found = [];
    for (let start = 0; start < ids.length; start += PAGE_ITEMS) {
      found.push(...(await this.call("get_many", { ids: ids.slice(start, start + PAGE_ITEMS) })));
    }
    return found;
  }

  link(view, id) {
    return `#/${[this.name, view, id].filter(Boolean).map(encodeURIComponent).join("/")}`;
  }

  // EventSource cannot send a token, so this reads the stream itself.
  async follow(after, { signal, onEvents, onConnected }) {
    while (!signal.aborted) {
      try {
        const response = await send(`${this.path}/stream/events?after=${after}`, { signal });
        onConnected(true);
        for await (const events of messagesOf(response)) {
          after = `${events.at(-1).seq}.${events.at(-1).index}`;
          onEvents(events);
        }
      } catch (error) {
        if (error.status === 401) throw error;
      }
      if (!signal.aborted) onConnected(false);
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    }
  }
}

async function* messagesOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done;) {
    const blocks = (rest + chunk.value).split("\n\n");
    rest = blocks.pop();
    const events = blocks
      .filter((block) => block.startsWith("id: "))
      .map((block) => JSON.parse(block.slice(block.indexOf("\ndata: ") + "\ndata: ".length)));
    if (events.length) yield events;
  }
}
