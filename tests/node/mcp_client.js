// Version 1 of the official MCP client looks, clicks and leaves, and prints what it was given.
// Usage: mcp_client.js http|stdio PROGRAM PAGE-URL, with DESKBOX_URL and DESKBOX_TOKEN.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [kind, command, page] = process.argv.slice(2);
const { DESKBOX_URL = "", DESKBOX_TOKEN = "" } = process.env;
const url = new URL(`${DESKBOX_URL}/mcp?${new URLSearchParams({ url: page })}`);
const http = { requestInit: { headers: { Authorization: `Bearer ${DESKBOX_TOKEN}` } } };
const identity = { name: "test", version: "1" };

const client = new Client(identity);
const env = { DESKBOX_URL, DESKBOX_TOKEN };
/** @type {any} */
const transport =
  kind === "stdio"
    ? new StdioClientTransport({ command, args: ["mcp", "--url", page], env })
    : new StreamableHTTPClientTransport(url, http);
const errors = [];
await client.connect(transport);
client.onerror = (error) => errors.push(String(error));
const { tools } = await client.listTools();
const screenshot = await client.callTool({ name: "screenshot" });
const click = await client.callTool({ name: "click", arguments: { x: 700, y: 500 } });
console.log(JSON.stringify({ tools, screenshot, click, errors }));
await transport.terminateSession?.();
await client.close();
