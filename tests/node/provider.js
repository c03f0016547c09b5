// A real OpenID Connect provider on loopback: `node provider.js PORT PUBLIC-URL`, where the URL is
// Deskbox's. It prints its issuer. Anyone in ACCOUNTS signs in by name alone.

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { exportJWK, generateKeyPair } from "jose";
import Provider from "oidc-provider";

const [port, deskbox] = process.argv.slice(2);
const ACCOUNTS = {
  lead: { name: "Zoë Lead", groups: ["support", "audit", "lab"] },
  owner: { name: "The Owner", groups: ["owners"] },
  developer: { name: "A Developer", groups: ["developers"] },
  stranger: { name: "A Stranger", groups: ["sales"] },
};
const claimsOf = (id) => ({ ...ACCOUNTS[id], email: `${id}@corp.test`, email_verified: true });
const FORM = `<!doctype html><title>Provider</title><form method=post>
  <label>Account <input name=account></label><button>Continue</button></form>`;

const server = createServer().listen(Number(port), "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${/** @type {any} */ (server.address()).port}`;
const { privateKey } = await generateKeyPair("RS256", { extractable: true });
const provider = new Provider(issuer, {
  clients: [
    { client_id: "deskbox", client_secret: "se:cr&et +%", redirect_uris: [`${deskbox}/console/`] },
  ],
  jwks: { keys: [await exportJWK(privateKey)] },
  cookies: { keys: ["for tests"] },
  pkce: { required: () => true },
  claims: { profile: ["name"], email: ["email", "email_verified"], groups: ["groups"] },
  findAccount: (_, id) => ({ accountId: id, claims: () => ({ sub: id, ...claimsOf(id) }) }),
  extraTokenClaims: (_, token) => claimsOf(token.accountId),
  issueRefreshToken: (_, client) => client.grantTypeAllowed("refresh_token"),
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: () => ({ scope: "groups", accessTokenFormat: "jwt" }),
    },
  },
});

/** Asks for the account, and consents to whatever the client wants. */
async function interact(request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  if (prompt.name === "consent") {
    const grant = new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    if (params.resource) grant.addResourceScope(params.resource, params.scope);
    const consent = { grantId: await grant.save() };
    return provider.interactionFinished(request, response, { consent });
  }
  if (request.method !== "POST") return response.setHeader("Content-Type", "text/html").end(FORM);
  const accountId = new URLSearchParams(await text(request)).get("account") ?? "";
  const result = Object.hasOwn(ACCOUNTS, accountId)
    ? { login: { accountId } }
    : { error: "access_denied", error_description: "there is no such account" };
  return provider.interactionFinished(request, response, result);
}

const serve = provider.callback();
server.on("request", (request, response) =>
  (request.url?.startsWith("/interaction/") ? interact : serve)(request, response),
);
console.log(issuer);
