// The main job through the TypeScript client.

import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";

import { Client, DeskboxError, type Events } from "deskbox";

const [url, operatorToken, auditorToken] = process.argv.slice(2);
const operator = new Client({ token: operatorToken });
const auditor = new Client({ token: auditorToken });

async function work(): Promise<[string, number, Events]> {
  await using session = await new Client().createSession({ url });
  const events = await session.events();
  await session.click({ x: 250, y: 160 });
  const { screenshot } = await session.type({ text: "Grüße\n", observe: true });

  const person = operator.session(session.id);
  await using feed = await operator.events();
  await person.takeover();
  const refusal = await session.click({ x: 250, y: 320 }).catch((error) => error);
  assert(refusal instanceof DeskboxError);
  assert.deepEqual([refusal.code, refusal.performed], ["human_in_control", "no"]);
  await person.handback({ note: "Go on" });

  assert.match((await session.click({ x: 250, y: 320 })).notices![0].message, /Go on/);
  for await (const event of feed)
    if (event.type === "download.held") {
      await person.releaseDownload(event.data.id);
      break;
    }
  await writeFile("report.csv", await session.readFile("Downloads/report.csv"));
  await session.uploadFile("Uploads/a b&c.bin", "big.bin");
  assert.equal((await session.listFolder("Uploads")).items[0].name, "a b&c.bin");
  await session.downloadFile("Uploads/a b&c.bin", "back.bin");
  await assert.rejects(session.downloadFile("Uploads", "back.bin"), /not a file/);
  await session.writeFile("run", "echo é", { mode: "0755" });
  assert.equal((await session.exec({ command: "./run" })).stdout, "é\n");
  return [session.id, screenshot!.seq, events];
}

const [id, seq, events] = await work();
let last = "";
for await (const event of events) last = event.type;
assert.equal(last, "session.ended");

assert.equal((await auditor.verifyReplay(id)).verdict, "intact");
await writeFile("frame.png", await auditor.replayFrame(id, { seq }));
let count = 0;
for await (const event of auditor.listReplayEvents(id, { limit: 3 }))
  assert.equal(event.seq, ++count);
assert(count > 10);
console.log(id);
