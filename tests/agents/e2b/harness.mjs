// What the checks of E2B's SDKs share. Every other .mjs file here but run.mjs declares checks,
// which ../test_e2b_sdk.py runs against two releases, with only E2B's three variables set. The
// support table in docs/coming-from.md is made from them.
//
//   supported("commands.run", "gives the output", async () => {
//     const sandbox = await shared();
//     assert.equal((await sandbox.commands.run("echo hi")).stdout, "hi\n");
//   });
//   differs(["sandbox.pause", "Sandbox.pause"], "A sentence for the table.", async () => ...);
//   refused("Sandbox.create({ mcp })", "What to use instead.", async () => ..., { newest: true });
//
// A static method is "Sandbox.create" and an instance's "sandbox.kill"; CLASSES in
// ../test_e2b_sdk.py has each prefix. An option follows in parentheses.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

export { assert };

const WAIT_MS = 60_000;
const NEWEST_ONLY = /^(desktop|stream|interpreter)\./i;

export const release = process.argv[2];
export const isNewest = release === "e2b";
// The SDK under test. @e2b/desktop and @e2b/code-interpreter bring the newest.
export const e2b = await import(release);

export const checks = [];

function declare(verdict) {
  return (named, text, run, options = {}) => {
    const calls = [named].flat();
    const newest = options.newest ?? calls.some((call) => NEWEST_ONLY.test(call));
    checks.push({ verdict, calls, text, run, newest });
  };
}

// Each takes (calls, text, run, { newest }); `newest` leaves out the older release.
export const supported = declare("supported");
export const differs = declare("differs");
export const refused = declare("refused");

export const cleanups = { check: [], file: [] };

// Runs `undo` when the check is over, whatever its outcome.
export function after(undo) {
  cleanups.check.push(undo);
}

// A sandbox that is killed when the check is over. It takes the arguments of Sandbox.create().
export async function create(...args) {
  const sandbox = await e2b.Sandbox.create(...args);
  after(() => sandbox.kill());
  return sandbox;
}

const sandboxes = new Map();
const createPlain = () => e2b.Sandbox.create({ timeoutMs: 1_800_000 });

// One sandbox for all of a file's checks that pass the same `make`.
export async function shared(make = createPlain) {
  if (!sandboxes.has(make)) {
    const sandbox = await make();
    sandboxes.set(make, sandbox);
    cleanups.file.push(() => sandbox.kill());
  }
  return sandboxes.get(make);
}

// Deskbox's own id, without the signature.
export function sessionId(sandbox) {
  return sandbox.sandboxId.slice(0, -20);
}

// Expects an error of exactly this class, whose message matches, and returns it.
export async function fails(action, type, pattern) {
  let caught;
  await assert.rejects(action, (error) => Boolean((caught = error)));
  assert.equal(caught.constructor, type, `${caught.stack}\nis no ${type.name}`);
  assert.match(caught.message, pattern);
  return caught;
}

// The first true value of `condition()`.
export async function until(condition) {
  const deadline = Date.now() + WAIT_MS;
  for (;;) {
    const value = await condition();
    if (value) return value;
    assert.ok(Date.now() < deadline, `waited in vain for ${condition}`);
    await sleep(50);
  }
}

export const questions = new Map();
let asked = 0;

// Calls a Python function with JSON arguments: one in NAME.py beside the check's NAME.mjs, or else
// a method of World in world.py, such as ask("api", "operator", "POST", path, body).
export function ask(name, ...args) {
  const id = ++asked;
  process.stdout.write(`${JSON.stringify({ id, ask: name, args })}\n`);
  return new Promise((resolve, reject) => questions.set(id, { resolve, reject }));
}

// Runs `action` while an operator has control.
export async function duringTakeover(sandbox, action) {
  const path = `/v1/sessions/${sessionId(sandbox)}`;
  await ask("api", "operator", "POST", `${path}/takeover`, {});
  try {
    return await action();
  } finally {
    await ask("api", "operator", "POST", `${path}/handback`, {});
  }
}
