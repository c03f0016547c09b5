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

/** Stops the events at the first, by closing them or by their signal. */
async function stopped(how: "close" | "abort") {
  const control = new AbortController();
  const events = await session.events({ signal: control.signal });
  const list = [];
  try {
    for await (const event of events) {
      list.push(event.seq);
      if (how === "close") events.close();
      else control.abort();
    }
  } catch (error) {
    list.push((error as Error).name);
  }
  return list;
}

async function block() {
  await using own = await client.createSession();
  return own.id;
}

const attempts: Record<string, () => Promise<unknown>> = {
  exec: () => session.exec({ command: "echo once >> count" }),
  share: () => session.share(),
  list: () => all(client.listSessions()),
  save: () => session.downloadFile("file", "kept"),
  export: () => client.save("/v1/info", "kept"),
  end: () => session.end(),
  block,
  drain: () => client.startDrain(),
  close: () => stopped("close"),
  abort: () => stopped("abort"),
  events: async () => all(await session.events()),
};
try {
  console.log(JSON.stringify({ result: await attempts[what]() }));
} catch (error) {
  if (!(error instanceof DeskboxError)) throw error;
  console.log(JSON.stringify({ code: error.code, performed: error.performed }));
}
