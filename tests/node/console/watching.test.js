// Lists, retries and terminal output against a stand-in for the server: `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Api, ApiError } from "../../../web/novnc/lib/api.js";
import { MAX_WAITING, pacedWriter } from "../../../web/novnc/lib/paced-writer.js";
import { watchSession } from "../../../web/novnc/lib/session-watch.js";

test("a list is whole in the server's page size, also after that has changed", async () => {
  const all = Array.from({ length: 100 }, (_, index) => index);
  const limits = { list_items: 7 };
  const api = new Api("token");
  api.get = async (route, { query: { limit, cursor } = {} } = {}) => {
    if (route === "info") return { limits: { ...limits } };
    if (Number(limit) > limits.list_items) throw new ApiError("bad_request", "limit list_items");
    const end = Number(cursor) + Number(limit);
    return { items: all.slice(Number(cursor), end), next: end < all.length ? `${end}` : null };
  };
  assert.deepEqual(await api.list("profiles"), all);
  limits.list_items = 3;
  await assert.rejects(api.list("profiles"), /list_items/);
  assert.deepEqual(await api.list("profiles"), all);
});

test("a session is asked for again after a failure that leaves its socket open", async () => {
  const answers = [{ state: "running" }, new ApiError("rate_limited", ""), { state: "ended" }];
  const seen = [];
  const api = {
    async get() {
      const answer = answers.shift();
      if (answer instanceof Error) throw answer;
      return answer;
    },
    listen: (_route, { onMessage }) =>
      onMessage({ method: "event", params: { seq: 1, type: "session.ended" } }),
  };
  await new Promise((resolve, reject) =>
    watchSession(/** @type {any} */ (api), "id", {
      signal: new AbortController().signal,
      history: 0,
      onSession: ({ state }) => seen.push(state) === 2 && resolve(null),
      onEvent() {},
      onGone: reject,
    }),
  );
  assert.deepEqual(seen, ["running", "ended"]);
});

test("a terminal that lags gets all of a little output, and the marked end of a flood", () => {
  const drawn = [];
  let finish = () => {};
  const write = pacedWriter((text, done) => {
    drawn.push(text);
    finish = done;
  });
  ["a", "b", "c"].forEach(write);
  finish();
  assert.deepEqual(drawn, ["a", "bc"]);

  for (let count = 0; count < 100; count++) write("x".repeat(MAX_WAITING / 16));
  write("$ ");
  finish();
  assert.ok(drawn[2].length <= MAX_WAITING);
  assert.match(drawn[2], /^[^x]*dropped here[^x]*x+\$ $/);
  finish();
  write("d");
  assert.deepEqual(drawn.slice(3), ["d"]);
});
