// The rules that the console makes from what a guest tried to reach: `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import {
  allowlist,
  differences,
  isHostBlock,
  isHostName,
  liftingRule,
  merged,
  withRules,
} from "../../../web/novnc/pages/admin/rules.js";

const HOSTS = ["a.test", "x.a.test", "xa.test", "b.test"];
const REQUESTS = HOSTS.flatMap((host) =>
  [80, 443, 8443].flatMap((port) =>
    ["browser", "shell"].flatMap((from) =>
      ["GET", "POST"].map((method) => ({ host, port, from, method })),
    ),
  ),
);
const SETTINGS = {
  downloads: { default: "hold", release: [] },
  confirm: ["exec"],
  secrets: ["key"],
  approval_timeout_s: 300,
  shell: false,
  sudo: false,
};
const policyOf = (rules, fallback = "deny") => ({
  ...SETTINGS,
  egress: { default: fallback, rules },
});

/** The proxy's verdict, as docs/policy.md gives it. */
function decide({ egress }, { host, port, from, method }) {
  const isWeb = port !== 8443;
  const index = egress.rules.findIndex(
    (rule) =>
      ["*", host, host.replace(/^[^.]+/, "*")].includes(rule.host) &&
      (rule.port ? rule.port === port : isWeb || rule.action !== "allow") &&
      (rule.from ?? from) === from &&
      (rule.methods ?? [method]).includes(method),
  );
  if (index >= 0) return { action: egress.rules[index].action, rule: `egress.rules[${index}]` };
  const action = egress.default === "allow" && !isWeb ? "deny" : egress.default;
  return { action, rule: "egress.default" };
}

function* randomPolicies(count) {
  let seed = 1;
  const pick = (items) => items[(seed = (seed * 48271) % 2147483647) % items.length];
  const actions = ["allow", "ask", "deny"];
  const rule = () => ({
    action: pick(actions),
    host: pick([...HOSTS, "*", "*.a.test"]),
    port: pick([undefined, undefined, 443, 8443]),
    from: pick([undefined, undefined, "browser", "shell"]),
    methods: pick([undefined, undefined, ["POST"]]),
  });
  for (let round = 0; round < count; round++) {
    yield {
      policy: policyOf(Array.from({ length: pick([0, 1, 3, 6, 9]) }, rule), pick(actions)),
      pick,
    };
  }
}

test("allowing a host changes only what the rule that blocked it decided for that host", () => {
  let lifted = 0;
  for (const { policy, pick } of randomPolicies(1000)) {
    const blocked = pick(REQUESTS);
    const verdict = decide(policy, blocked);
    const insertion = verdict.action !== "allow" && liftingRule(policy, blocked, verdict);
    if (!insertion) continue;
    lifted++;
    const after = withRules(policy, [insertion]);
    assert.equal(decide(after, blocked).action, "allow");
    for (const request of REQUESTS) {
      const before = decide(policy, request);
      if (decide(after, request).action === before.action) continue;
      assert.deepEqual(
        [request.host, request.from, before.rule],
        [blocked.host, blocked.from, verdict.rule],
      );
    }
  }
  assert.ok(lifted > 500);
});

test("an allowlist admits what was reached, no other host, and nothing that a rule kept out", () => {
  for (const { policy, pick } of randomPolicies(1000)) {
    const reached = [pick(REQUESTS), pick(REQUESTS), pick(REQUESTS)]
      .map((request) => ({ ...request, ...decide(policy, request) }))
      .filter(({ action }) => action !== "deny");
    const draft = allowlist(policy, reached);
    assert.deepEqual({ ...draft, egress: null }, { ...policy, egress: null });
    for (const request of reached) {
      const expected = request.rule === "egress.default" ? "allow" : request.action;
      assert.equal(decide(draft, request).action, expected);
    }
    for (const request of REQUESTS.filter((each) => decide(draft, each).action === "allow")) {
      const { action, rule } = decide(policy, request);
      assert.ok(reached.some(({ host }) => host === request.host));
      assert.ok(
        action === "allow" || (rule === "egress.default" && policy.egress.default !== "deny"),
      );
    }
  }
});

test("a guest cannot make a wildcard, a range or an address into a rule", () => {
  const open = policyOf([{ action: "allow", host: "*" }], "ask");
  const hosts = ["*", "*.test", "10.0.0.0/8", "10.0.0.1", "::1", "[::1]", "0x7f.1", "2130706433"];
  for (const host of [
    ...hosts,
    "",
    "a.test/x",
    "a.test\n",
    "a\u202e.test",
    "a.".repeat(200) + "a",
  ]) {
    const attempt = { host, port: 443, from: "shell", rule: "egress.default" };
    assert.ok(!isHostName(host), host);
    assert.equal(liftingRule(policyOf([]), attempt, { rule: "egress.default" }), null);
    assert.deepEqual(allowlist(open, [attempt]).egress.rules, []);
  }
  assert.ok(["a.test", "xn--bcher-kva.test", "_x.1.test", "wiki"].every(isHostName));
});

test("a path that quotes a refusal does not pass for one of the whole host", () => {
  const attempt = { host: "a.test", port: 443, from: "shell" };
  const message = "a.test:443 from the shell is denied by egress.default: no rule matches.";
  assert.ok(isHostBlock({ ...attempt, message }));
  assert.ok(!isHostBlock({ ...attempt, message: `GET /${message}` }));
});

test("rules keep an address, and are joined and placed in order", () => {
  const ask = { action: "ask", host: "a.test", address: "10.1.2.3" };
  const lift = (from, port, rule, address) =>
    liftingRule(policyOf([ask]), { host: "a.test", port, from }, { rule, address }) ??
    assert.fail();
  const insertions = merged([
    lift("shell", 22, "egress.default"),
    lift("browser", 443, "egress.rules[0]", ask.address),
    lift("shell", 80, "egress.rules[0]", ask.address),
    lift("shell", 443, "egress.rules[0]", ask.address),
  ]);
  assert.deepEqual(withRules(policyOf([ask]), insertions).egress.rules, [
    { ...ask, action: "allow" },
    ask,
    { action: "allow", host: "a.test", from: "shell", port: 22 },
  ]);
});

test("a change of order is a difference", () => {
  const rules = ["a.test", "*"].map((host) => ({ action: "deny", host }));
  assert.deepEqual(differences(policyOf(rules), policyOf(rules)), []);
  assert.deepEqual(differences(policyOf(rules), policyOf(rules.toReversed(), "ask")), [
    "Removed: deny when no rule matches",
    "Added: ask when no rule matches",
    "The rules' order changed",
  ]);
});
