// Does one thing with the client, and prints how that went. Arguments: WHAT SESSION RETRIES.

import { Client, DeskboxError } from "deskbox";

const [what, id, retries] = process.argv.slice(2);
const client = new Client({ retries: Number(retries) });
const session = client.session(id);

async function all<T>(items: AsyncIterable<T>) {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
}

const attempts: Record<string, () => Promise<unknown>> = {
  exec: () => session.exec({ command: "echo once >> count" }),
  share: () => session.share(),
  list: () => all(client.listSessions()),
  save: () => session.downloadFile("file", "kept"),
  events: async () => all(await session.events()),
};
try {
  console.log(JSON.stringify({ result: await attempts[what]() }));
} catch (error) {
  if (!(error instanceof DeskboxError)) throw error;
  console.log(JSON.stringify({ code: error.code, performed: error.performed }));
}
