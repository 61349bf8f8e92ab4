// One wrong fact, taken back from TypeScript. With a gateway running:
//
//   npm install && npm run build
//   RESCIND_LEDGER=http://127.0.0.1:8750 RESCIND_TOKEN=... node client.js
import createClient from "openapi-fetch";
import type { paths } from "./rescind.js";

const token = process.env.RESCIND_TOKEN;
const client = createClient<paths>({
  baseUrl: process.env.RESCIND_LEDGER,
  headers: token ? { Authorization: `Bearer ${token}` } : {},
});
const params = { path: { space: "support" } };

function answer<T>({ data, error }: { data?: T; error?: { detail: string } }): T {
  if (data === undefined) throw new Error(error?.detail);
  return data;
}

const seen = answer(
  await client.POST("/v1/spaces/{space}/observe", {
    params,
    body: { agent: "billing", memory: { text: "Order 17 was charged twice" } },
  }),
);
const [owed] = answer(
  await client.POST("/v1/spaces/{space}/remember", {
    params,
    body: {
      agent: "billing",
      memories: [{ text: "Order 17 is owed 40 USD", parents: [seen.id], metadata: { order: 17 } }],
    },
  }),
);
console.log(`Remembered: ${owed.text}`);

answer(await client.POST("/v1/spaces/{space}/revoke", { params, body: { records: [seen.id] } }));
const changes = answer(await client.POST("/v1/spaces/{space}/list_changes", { params, body: {} }));
for (const change of changes.items) {
  if (change.ids.includes(owed.id)) console.log(`It was ${change.type}`);
}
