// Requests that make something, and requests that wait their turn: `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setImmediate as settled } from "node:timers/promises";

import { Api, ApiError } from "../../../web/novnc/lib/api.js";
import { creation } from "../../../web/novnc/lib/creation.js";
import { Fleet } from "../../../web/novnc/lib/fleet.js";
import { limiter } from "../../../web/novnc/lib/timing.js";

/** A server that makes one thing for each key, and then fails as `faults` say, one by one. */
function form(...faults) {
  const made = new Map();
  const leftOver = [];
  const api = new Api("token");
  api.post = async (_route, body, { headers = {} } = {}) => {
    const [key, fault] = [headers["Idempotency-Key"], faults.shift()];
    if (fault !== "conflict" && !made.has(key)) made.set(key, { ...body, alive: true });
    if (fault) throw new ApiError(fault, fault);
    return made.get(key);
  };
  const create = creation(api, "things", {
    async undo(thing) {
      if (thing.name === "stuck") throw new Error("in use");
      thing.alive = false;
    },
    onLeftOver: (error) => leftOver.push(`${error}`),
  });
  const life = new AbortController();
  return {
    leftOver,
    submit: (name) => create({ name }, life.signal),
    cancel: () => (life.abort(), settled()),
    things: () => [...made.values()].map(({ name, alive }) => `${name} ${alive ? "is" : "was"}`),
  };
}

test("a repeat after a lost answer makes nothing more", async () => {
  const { submit, things } = form("unreachable");
  await assert.rejects(submit("a"));
  await submit("a");
  assert.deepEqual(things(), ["a is"]);
});

test("other values after a lost answer replace what the first made", async () => {
  const { submit, things } = form("unreachable");
  await assert.rejects(submit("a"));
  await submit("b");
  assert.deepEqual(things(), ["a was", "b is"]);
});

test("cancelling removes what is being made, or may have been, and makes nothing new", async () => {
  for (const [faults, expected] of [
    [[], ["a was"]],
    [["unreachable"], ["a was"]],
    [["conflict"], []],
  ]) {
    const { submit, cancel, things } = form(...faults);
    const submitted = assert.rejects(submit("a"));
    await (faults.length > 0 ? submitted : null);
    await cancel();
    await submitted;
    assert.deepEqual(things(), expected);
  }
});

test("what cannot be removed is reported", async () => {
  const { submit, cancel, leftOver } = form("unreachable");
  await assert.rejects(submit("stuck"));
  await cancel();
  assert.deepEqual(leftOver, ["Error: in use"]);
});

test("a limiter keeps its number of places, also after failures", async () => {
  const inTurn = limiter(2);
  let [now, most] = [0, 0];
  const work = async () => {
    most = Math.max(most, ++now);
    await settled();
    now--;
    throw new Error("failed");
  };
  for (let round = 0; round < 2; round++) {
    most = 0;
    await Promise.allSettled(Array.from({ length: 7 }, () => inTurn(work)));
    assert.equal(most, 2);
  }
});

test("held downloads are asked for again after an event about them, and no other", async (t) => {
  const life = new AbortController();
  t.after(() => life.abort());
  const api = new Api("token");
  let [held, onMessage] = ["first", (_event) => {}];
  api.listen = (_route, listener) => void (onMessage = listener.onMessage);
  api.page = async () => ({ items: [], next: null, limit: 1 });
  api.list = async (route, { state } = {}) => {
    if (route.endsWith("/downloads")) return [{ id: held, state: "held" }];
    return state === "running" ? [{ id: "s", waiting: { downloads: 1 } }] : [];
  };
  const fleet = new Fleet(api, /** @type {any} */ ({ role: "operator" }), life.signal);
  await fleet.refresh();
  held = "second";
  for (const [type, expected] of [
    ["page.navigated", "first"],
    ["download.held", "second"],
  ]) {
    onMessage({ type, session: "s" });
    await fleet.refresh();
    assert.equal(fleet.downloads[0].id, expected);
  }
});
