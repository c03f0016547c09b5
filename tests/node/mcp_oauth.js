// The official MCP client, given only an address, finds the provider, registers, signs in and renews
// its token. Usage: mcp_oauth.js URL. It prints the address at which its user must sign in, reads the
// code, and then prints what it was given.

import { once } from "node:events";
import { createInterface } from "node:readline";

import { auth, UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const url = new URL(process.argv[2]);
const redirectUrl = "http://127.0.0.1:1/callback";
const kept = {};
const authProvider = {
  redirectUrl,
  clientMetadata: {
    redirect_uris: [redirectUrl],
    grant_types: ["authorization_code", "refresh_token"],
    token_endpoint_auth_method: "none",
  },
  clientInformation: () => kept.client,
  saveClientInformation: (client) => void (kept.client = client),
  tokens: () => kept.tokens,
  saveTokens: (tokens) => void (kept.tokens = tokens),
  codeVerifier: () => kept.verifier,
  saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
  discoveryState: () => kept.discovery,
  saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
  redirectToAuthorization: (address) => console.log(address.href),
};
const identity = { name: "test", version: "1" };

const first = new StreamableHTTPClientTransport(url, { authProvider });
await new Client(identity).connect(first).catch((error) => {
  if (!(error instanceof UnauthorizedError)) throw error;
});
const [code] = await once(createInterface(process.stdin), "line");
await first.finishAuth(code);

const client = new Client(identity);
await client.connect(new StreamableHTTPClientTransport(url, { authProvider }));
const before = await client.callTool({ name: "exec", arguments: { command: "echo kept >note" } });
const tokens = [kept.tokens.access_token];
await auth(authProvider, { serverUrl: url });
tokens.push(kept.tokens.access_token);
const after = await client.callTool({ name: "exec", arguments: { command: "cat note" } });
console.log(JSON.stringify({ before, after, tokens }));
await client.close();
process.exit();
