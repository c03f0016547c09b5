// Flows about policies: the editor, blocked requests, and an admin's first hour.

import assert from "node:assert/strict";

import { editorSays, entry, goTo, input, rule, submit } from "../admin-steps.js";
import { press } from "../press.js";
import { button, liveCanvas, see, seeColour, until } from "../visit.js";

const link = (scope, name) => scope.getByRole("link", { name, exact: true });

/** The status that the session's shell gets for a URL. */
async function statusOf(visit, admin, session, url) {
  const command = `curl -s -o /dev/null -w '%{http_code}' ${url}`;
  return (await visit.api(admin, "POST", `sessions/${session}/exec`, { command })).stdout;
}

export async function adminJourney(visit, { admin, shop, green }) {
  const page = await visit.open(`#token=${admin}`);
  await link(page, "Admin").click();
  await link(page, "New policy").click();
  await input(page, "Name").fill("shop");
  await button(page, "Add rule").click();
  await input(rule(page, 1), "Host").fill("shop.test");
  await button(page, "Save").click();
  await editorSays(page, "Saved · No problems");

  await goTo(page, "Secrets");
  await button(page, "New secret").click();
  await input(page.getByRole("dialog"), "Name").fill("shop-key");
  await input(page, "Value").fill("k3y-of-the-Shop-77");
  await input(page, "Host").fill("shop.test");
  await submit(page, "Store");
  await goTo(page, "Policies");
  await link(page, "shop").click();
  await page.getByLabel("shop-key").check();
  await button(page, "Save").click();
  await editorSays(page, "Saved · No problems");

  await link(page, "Sessions").click();
  await button(page, "New session").click();
  await input(page.getByRole("dialog"), "Name").fill("Shopping");
  await input(page, "Start page").fill(shop);
  await input(page.getByRole("dialog"), "Policy").selectOption("shop");
  await submit(page, "Start session");
  // The shop turns red when its CDN fails it.
  await seeColour(liveCanvas(page), [255, 0, 0]);

  await link(page, "Admin").click();
  await goTo(page, "Blocked", "Blocked requests");
  await button(entry(page, "cdn.test"), "Allow in the policy").click();
  await submit(page, "Allow");
  await see(entry(page, "cdn.test"), "Allowed now");
  await link(entry(page, "cdn.test"), "Shopping (live)").click();
  await seeColour(liveCanvas(page), green);
  const session = new URLSearchParams(page.url().split("#")[1]).get("session");

  await press(button(page, "End session"));
  await submit(page, "End session");
  await link(page, "Replays").click();
  await link(page, "Shopping").click();
  await page.getByText("Verified", { exact: true }).waitFor();
  return session;
}

export async function policyForm(visit, { admin, everything }) {
  const stored = (name) => visit.api(admin, "GET", `policies/${name}`);
  const page = await visit.open(`#policy=web&token=${admin}`);
  await see(page, "This policy is built in");
  assert.ok(await input(rule(page, 1), "Host").isDisabled());
  await link(page, "Copy").click();
  await input(page, "Name").fill("crm");
  await button(page, "Add rule").click();
  await input(rule(page, 2), "Host").fill("https://crm.test/pay");
  await input(rule(page, 2), "Port").fill("eighty");
  await input(page, "Calls that need approval").fill("exec, exce");
  await see(rule(page, 2), "Host: takes a host alone, not a URL");
  await see(rule(page, 2), "Port: must be a whole number");
  assert.equal(await input(rule(page, 2), "Port").getAttribute("aria-invalid"), "true");
  await editorSays(page, "Not saved · 2 errors");
  await visit.inspect(page, "admin-policy-errors");
  await button(page, "Save").click();
  await see(page, "Nothing was saved");
  assert.equal((await stored("crm")).error.code, "not_found");

  await input(rule(page, 2), "Host").fill("crm.test");
  await input(rule(page, 2), "Port").fill("");
  await see(page.getByRole("region", { name: "Settings" }), '"exce" is not a method');
  await input(page, "Calls that need approval").fill("exec");
  await input(rule(page, 2), "Action").selectOption("Deny");
  await input(rule(page, 2), "From").selectOption("The browser");
  await rule(page, 2).getByText("Methods, path and more").click();
  await input(rule(page, 2), "Methods").fill("post");
  await see(rule(page, 2), "because rule 1 (allow *) matches first");
  const trial = page.getByRole("region", { name: "Try a URL" });
  await input(trial, "Method").fill("POST");
  await input(trial, "URL").fill("crm.test/pay");
  await see(trial, "from the browser is allowed by rule 1");
  await button(rule(page, 2), "Move up").click();
  await see(trial, "from the browser is denied by rule 1");
  await see(trial, "from the shell needs a person's approval under the default");
  await visit.inspect(page, "admin-policy");

  await goTo(page, "Policies");
  await see(page, "Your edits are not saved");
  await visit.inspect(page, "admin-policies");
  const asksBeforeClosing = () =>
    page.evaluate(() => !dispatchEvent(new Event("beforeunload", { cancelable: true })));
  assert.ok(await asksBeforeClosing());
  await link(page.getByRole("region", { name: "Unsaved edits" }), "crm").click();
  await button(page, "Save").click();
  await editorSays(page, "Saved · No problems");
  assert.ok(!(await asksBeforeClosing()));
  const { egress, confirm } = await stored("crm");
  assert.deepEqual(confirm, ["exec"]);
  assert.deepEqual(egress.rules, [
    { action: "deny", host: "crm.test", methods: ["POST"], from: "browser" },
    { action: "allow", host: "*", from: "browser" },
  ]);

  // Through the form and back, with a rule on a later page, nothing is lost, not even a mistake.
  const text = page.getByRole("textbox", { name: "JSON" });
  await button(page, "Show JSON").click();
  await text.fill('{"sudo": true,\n"sudo": false}');
  await see(page, "Line 2: not JSON");
  await visit.inspect(page, "admin-policy-json");
  await button(page, "Show form").click();
  await see(page, "The form cannot show this JSON");
  const odd = structuredClone({ ...everything, comment: ["mine"] });
  Object.assign(odd.egress.rules[0], { action: "ASK", methods: "POST", prot: 80 });
  odd.egress.rules.at(-1).port = 0;
  await text.fill(JSON.stringify(odd));
  await button(page, "Show form").click();
  await see(rule(page, 1), '"prot", in the JSON: unknown field');
  await see(page, "Rule 60: must be a whole number");
  await button(page, "Show").click();
  await see(rule(page, 60), "Port: must be a whole number");
  await button(page, "Show JSON").click();
  assert.deepEqual(JSON.parse(await text.inputValue()), odd);
  await text.fill(JSON.stringify(everything));
  await button(page, "Show form").click();
  await input(page, "Seconds to wait").fill("61");
  await input(page, "User name").fill("branch");
  await visit.inspect(page, "admin-policy-proxy");
  everything.egress.proxy.user = "branch";
  await button(page, "Save").click();
  await editorSays(page, "Saved · No problems");
  assert.deepEqual(await stored("crm"), { ...everything, approval_timeout_s: 61 });
}

export async function policyOfTwoAdmins(visit, { admin, session, other }) {
  const stored = () => visit.api(admin, "GET", "policies/team");
  await visit.api(admin, "PUT", "policies/team", {});
  const page = await visit.open(`#policy&token=${admin}`);
  await input(page, "Name").fill("team");
  await page.getByLabel("Root in the guest").check();
  await button(page, "Save").click();
  await see(page, 'There is a policy named "team" already');
  await button(page, "Discard changes").click();
  await submit(page, "Discard");
  assert.equal((await stored()).sudo, false);

  await goTo(page, "Policies");
  await link(page, "team").click();
  await button(page, "Add rule").click();
  await input(rule(page, 1), "Host").fill("other.test");
  await visit.api(admin, "PUT", "policies/team", { confirm: ["navigate"] });
  await button(page, "Save").click();
  await see(page.getByRole("dialog"), "Added: confirm navigate");
  await visit.inspect(page, "admin-policy-conflict");
  await submit(page, "Keep editing");
  assert.deepEqual((await stored()).confirm, ["navigate"]);

  const record = () => visit.api(admin, "GET", `sessions/${session}`);
  assert.equal(await statusOf(visit, admin, session, other), "403");
  await button(page, "Apply to a session").click();
  await input(page.getByRole("dialog"), "Session").selectOption(session);
  await visit.inspect(page, "admin-policy-apply");
  await submit(page, "Apply");
  assert.equal(await statusOf(visit, admin, session, other), "200");
  assert.deepEqual((await stored()).egress.rules, []);

  await button(page, "Save").click();
  await submit(page, "Replace theirs with mine");
  assert.deepEqual((await stored()).egress.rules, [{ action: "allow", host: "other.test" }]);
  await button(page, "Apply to a session").click();
  await input(page.getByRole("dialog"), "Session").selectOption(session);
  await submit(page, "Apply");
  await until("it runs under that name", async () => (await record()).policy === "team");

  await goTo(page, "Policies");
  await button(entry(page, "team"), "Delete").click();
  await visit.inspect(page, "admin-policy-delete");
  await submit(page, "Delete");
  assert.equal((await stored()).error.code, "not_found");
}

export async function blockedRequests(visit, { admin, named, builtin, inline, markup }) {
  const status = (session, host) => statusOf(visit, admin, session, `http://${host}/`);
  const rules = async (name) => (await visit.api(admin, "GET", `policies/${name}`)).egress.rules;
  const page = await visit.open(`#blocked&token=${admin}`);
  const remedy = (host, session) => entry(page, host).locator(".remedy", { hasText: session });
  const allow = (host, session) => button(remedy(host, session), "Allow in the policy").click();
  await see(entry(page, "crm.test"), "That rule is about this method or path");
  await see(entry(page, "127.0.0.1"), "It is not a host's name");
  await see(entry(page, "inside.test"), "leads to a loopback address");
  for (const host of ["crm.test", "127.0.0.1", "inside.test"]) {
    assert.equal(await entry(page, host).getByRole("button").count(), 0);
  }
  await see(page, `There are more refusals than these in the replay of ${markup}`);
  assert.equal(await page.getByRole("article", { name: "flood.test" }).count(), 98);
  await visit.inspect(page, "admin-blocked");

  const before = await rules("sales");
  await allow("a.cdn.test", "Named");
  await see(page.getByRole("dialog"), "overriding rule 4 (deny *.cdn.test)");
  await visit.inspect(page, "admin-allow");
  await submit(page, "Allow");
  const added = { action: "allow", host: "a.cdn.test", from: "shell" };
  assert.deepEqual(await rules("sales"), before.toSpliced(3, 0, added));
  assert.equal(await status(named, "a.cdn.test"), "200");
  assert.equal(await status(builtin, "a.cdn.test"), "403");

  // Another admin gets there first, and has not applied their change.
  await allow("other.test", "Named");
  await see(page.getByRole("dialog"), "(allow other.test/public/*). This allows every method");
  const theirs = [...(await rules("sales")), { action: "allow", host: "other.test" }];
  await visit.api(admin, "PUT", "policies/sales", { egress: { rules: theirs } });
  await button(page.getByRole("dialog"), "Allow").click();
  await see(page.getByRole("dialog"), "Someone has just changed sales");
  await submit(page, "Cancel");
  await button(remedy("other.test", "Named"), "Apply to live sessions").click();
  await see(page.getByRole("dialog"), "Added: allow other.test");
  await submit(page, "Allow");
  assert.deepEqual(await rules("sales"), theirs);
  assert.equal(await status(named, "other.test"), "200");

  await allow("other.test", "Built in");
  await input(page, "Save as a new policy").fill("almost-offline");
  await visit.inspect(page, "admin-allow-built-in");
  await submit(page, "Allow");
  assert.deepEqual(await rules("almost-offline"), [{ ...added, host: "other.test" }]);
  assert.deepEqual(await rules("offline"), []);
  assert.equal(await status(builtin, "other.test"), "200");

  await allow("other.test", markup);
  await submit(page, "Allow");
  assert.equal(await status(inline, "other.test"), "200");
  const own = await visit.api(admin, "GET", `sessions/${inline}/policy`);
  assert.deepEqual(own.confirm, ["navigate"]);
  await entry(page.getByRole("region", { name: "Allowed since" }), "other.test").waitFor();
}

export async function policyFromSession(visit, { admin, session }) {
  const page = await visit.open(`#policies&token=${admin}`);
  await button(page, "Draft from a session").click();
  await input(page.getByRole("dialog"), "Session").selectOption(session);
  await visit.inspect(page, "admin-draft-choice");
  await submit(page, "Draft");
  await see(page, "Drafted from the 2 hosts");
  await input(page, "Name").fill("drafted");
  await visit.inspect(page, "admin-draft");
  await button(page, "Save").click();
  await editorSays(page, "Saved · No problems");
}
