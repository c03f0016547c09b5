// The official MCP client, as a chat application would use it. Usage: mcp_chat.js SETTINGS, in JSON:
// `server` is an entry of `mcpServers`, `mode` its version negotiation, and `opensLinks` whether it
// has URL elicitation. Each line of input is a tool call, or null to list the tools. Each line of
// output is something that the client was given.

import { createInterface } from "node:readline";

import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const { server, mode, opensLinks } = JSON.parse(process.argv[2]);
const print = (/** @type {object} */ event) => console.log(JSON.stringify(event));

const client = new Client(
  { name: "test", version: "1" },
  { versionNegotiation: { mode }, capabilities: opensLinks ? { elicitation: { url: {} } } : {} },
);
if (opensLinks) {
  client.setRequestHandler("elicitation/create", ({ params }) => {
    print({ elicitation: params });
    return { action: "accept" };
  });
}
await client.connect(
  server.url
    ? new StreamableHTTPClientTransport(new URL(server.url), {
        requestInit: { headers: server.headers },
      })
    : new StdioClientTransport(server),
);
print({ version: client.getNegotiatedProtocolVersion(), instructions: client.getInstructions() });

for await (const line of createInterface(process.stdin)) {
  const call = JSON.parse(line);
  const options = { onprogress: (progress) => print({ progress }), resetTimeoutOnProgress: true };
  print({ result: await (call ? client.callTool(call, options) : client.listTools()) });
}
await client.close();
