// A site that speaks only HTTP/2: `node http2_site.js LISTENING-FD PEM-FILE`. It prints the headers
// of each request, and echoes the request in its reply. A WebSocket echoes one short message.

import { readFileSync, writeSync } from "node:fs";
import { createSecureServer } from "node:http2";

const [fd, file] = process.argv.slice(2);
const pem = readFileSync(file);
const server = createSecureServer({ key: pem, cert: pem, settings: { enableConnectProtocol: true } });

function echoMessage(stream) {
  stream.respond({ ":status": 200 });
  stream.once("data", (frame) => {
    const text = frame.subarray(6).map((byte, at) => byte ^ frame[2 + (at % 4)]);
    stream.write(Buffer.concat([Buffer.from([0x81, text.length]), text]));
  });
}

server.on("stream", (stream, headers) => {
  writeSync(1, `${JSON.stringify(headers)}\n`);
  stream.on("error", () => {});
  if (headers[":protocol"]) return echoMessage(stream);
  stream.respond({ ":status": 200, "content-type": "text/html" });
  if (headers[":method"] === "HEAD") return;
  stream.write(`${headers.authorization} `);
  stream.pipe(stream);
});
server.listen({ fd: Number(fd) });
