// Calls each method of grpc_site.js, and prints what came back: `node grpc_client.js HOST KEY`.

import { once } from "node:events";

import grpc from "@grpc/grpc-js";

import { ECHO } from "./grpc_service.js";

const [host, key] = process.argv.slice(2);
const Client = grpc.makeGenericClientConstructor(ECHO, "Echo");
const client = new Client(host, grpc.credentials.createSsl());
const metadata = new grpc.Metadata();
metadata.set("authorization", key);

async function outcome(call, replies) {
  const { code, details, metadata } = await new Promise((resolve) => call.on("status", resolve));
  const echoes = [...metadata.get("echo"), ...metadata.get("echo-bin")].map(String);
  return { code, details, replies, echoes };
}

function unary(name, text) {
  const replies = [];
  const call = client[name](text, metadata, (error, reply) => error || replies.push(reply));
  return outcome(call, replies);
}

/** Says nothing until it has the head, and each thing only once the last has been answered. */
async function chat(texts) {
  const replies = [];
  const call = client.Chat(metadata);
  const result = outcome(call, replies);
  call.on("data", (reply) => replies.push(reply)).on("error", () => {});
  try {
    await once(call, "metadata");
    for (const text of texts) {
      call.write(text);
      await once(call, "data");
    }
    call.end();
  } catch {
    // The status says why.
  }
  return result;
}

console.log(
  JSON.stringify({
    say: await unary("Say", "hello"),
    large: (await unary("Say", "x".repeat(3_000_000))).replies[0]?.length,
    fail: await unary("Fail", "hello"),
    erase: await unary("Erase", "all"),
    chat: await chat(["one", "can", "three"]),
    mask: await chat(["one", "*".repeat(Number(process.env.MASK_LENGTH))]),
  }),
);
client.close();
