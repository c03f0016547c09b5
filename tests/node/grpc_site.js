// A gRPC server: `node grpc_site.js LISTENING-FD PEM-FILE`. It prints the method and the key of each
// call, and gives the key back wherever it can.

import { readFileSync, writeSync } from "node:fs";
import { createServer } from "node:net";

import grpc from "@grpc/grpc-js";

import { ECHO } from "./grpc_service.js";

const [fd, file] = process.argv.slice(2);
const pem = readFileSync(file);

function keyOf(call) {
  const key = String(call.metadata.get("authorization")[0]);
  writeSync(1, `${JSON.stringify({ path: call.getPath(), key })}\n`);
  return key;
}

function trailersWith(key) {
  const trailers = new grpc.Metadata();
  trailers.set("echo", key);
  trailers.set("echo-bin", Buffer.from(`\0${key}`));
  return trailers;
}

function say(call, done) {
  const key = keyOf(call);
  done(null, `${call.request} ${key}`, trailersWith(key));
}

const server = new grpc.Server();
server.addService(ECHO, {
  Say: say,
  Erase: say,
  Fail: (call, done) => done({ code: grpc.status.UNAUTHENTICATED, details: `bad ${keyOf(call)}` }),
  Chat(call) {
    const key = keyOf(call);
    call.sendMetadata(new grpc.Metadata());
    call.on("data", (text) => call.write(`${key} ${text}`));
    call.on("end", () => call.end(trailersWith(key)));
  },
});
const injector = server.createConnectionInjector(
  grpc.ServerCredentials.createSsl(null, [{ private_key: pem, cert_chain: pem }]),
);
createServer((socket) => injector.injectConnection(socket)).listen({ fd: Number(fd) });
