// Flows about what else an admin sets: secrets, tokens, limits, images and nodes; and the audit log.

import assert from "node:assert/strict";

import { entry, goTo, input, submit } from "../admin-steps.js";
import { button, see, until } from "../visit.js";

const figure = (page, name) => page.getByRole("group", { name, exact: true });

export async function adminSecrets(visit, { admin, value }) {
  const page = await visit.open(`#secrets&token=${admin}`);
  const dialog = page.getByRole("dialog");
  async function enter(name, text, host) {
    await button(page, "New secret").click();
    await input(dialog, "Name").fill(name);
    await input(dialog, "Value").fill(text);
    await input(dialog, "Host").fill(host);
  }
  await enter("api-key", "a-first-Value-11", "*.test");
  await button(dialog, "Store").click();
  await see(dialog, "must name the one host");
  await input(dialog, "Host").fill("api.test");
  await submit(page, "Store");

  await enter("api-key", " another-Value-22", "api.test");
  await button(dialog, "Store").click();
  await see(dialog, "starts or ends with white space");
  await input(dialog, "Value").fill("another-Value-22");
  await button(dialog, "Store").click();
  await see(dialog, 'There is a secret named "api-key" already');
  await input(dialog, "Name").fill("login");
  await input(dialog, "The proxy puts it in").selectOption("field");
  await input(dialog, "Path").fill("/login");
  await input(dialog, "Field").fill("password");
  await visit.inspect(page, "admin-new-secret");
  await submit(page, "Store");
  const { path, field, header } = await visit.api(admin, "GET", "secrets/login");
  assert.deepEqual([path, field, header], ["/login", "password", undefined]);

  await button(entry(page, "api-key"), "Replace").click();
  assert.equal(await input(dialog, "Value").inputValue(), "");
  await input(dialog, "Value").fill(value);
  await submit(page, "Replace");
  await see(entry(page, "api-key"), "DESKBOX_SECRET_API_KEY");
  assert.ok(!(await page.content()).includes(value));
  await visit.inspect(page, "admin-secrets");

  await visit.api(admin, "PUT", "policies/logs-in", { secrets: ["login"] });
  await page.reload();
  await button(entry(page, "login"), "Delete").click();
  await see(dialog, "still lists it: logs-in");
  await submit(page, "Delete");
  assert.equal((await visit.api(admin, "GET", "secrets/login")).error.code, "not_found");
}

export async function adminExtensions(visit, { admin, good, bad, title }) {
  const page = await visit.open(`#extensions&token=${admin}`);
  const dialog = page.getByRole("dialog");
  await button(page, "Approve an extension").click();
  await input(dialog, "Name").fill("helper");
  await input(dialog, "Zip file").setInputFiles(bad);
  await button(dialog, "Approve").click();
  await see(dialog, 'the permission "proxy" cannot be approved');
  await input(dialog, "Zip file").setInputFiles(good);
  await submit(page, "Approve");
  const { hash } = await visit.api(admin, "GET", "extensions/helper");
  for (const text of [`${title} 1.0`, "Permissions: tabs", hash]) {
    await see(entry(page, "helper"), text);
  }
  await visit.inspect(page, "admin-extensions");

  await visit.api(admin, "PUT", "policies/helped", { extensions: ["helper"] });
  const editor = await visit.open(`#policy=helped&token=${admin}`);
  await editor.getByRole("checkbox", { name: "helper", exact: true, checked: true }).waitFor();
  await page.reload();
  await button(entry(page, "helper"), "Delete").click();
  await see(dialog, "still lists it: helped");
  await submit(page, "Delete");
  assert.equal((await visit.api(admin, "GET", "extensions/helper")).error.code, "not_found");
}

export async function adminTokens(visit, { admin, operator, session }) {
  const whoami = (token) => visit.api(token, "GET", "whoami");
  async function create(page, name, ticks) {
    await button(page, "New token").click();
    await input(page.getByRole("dialog"), "Name").fill(name);
    for (const label of ticks) await input(page.getByRole("dialog"), label).click();
    await visit.inspect(page, "admin-new-token");
    await submit(page, "Create token");
    return page.getByRole("textbox", { name: "Token", exact: true }).inputValue();
  }

  const page = await visit.open(`#tokens&token=${admin}`);
  const kim = await create(page, "kim", ["Agent", "Operator", "Auditor", "web", "offline"]);
  const link = await input(page, "Sign-in link").inputValue();
  await visit.inspect(page, "admin-token-once");
  await submit(page, "Done");
  assert.ok(!(await page.content()).includes(kim));
  const { roles, policies, expires_at } = await whoami(kim);
  assert.deepEqual([roles.toSorted(), policies], [["auditor", "operator"], ["offline"]]);
  assert.equal(Math.round((Date.parse(expires_at) - Date.now()) / 86_400_000), 90);

  const kims = await visit.open(link);
  await kims.setViewportSize({ width: 360, height: 640 });
  await see(kims.locator(".identity"), roles.join(", "));
  await kims.evaluate(() => (location.hash = "tokens"));
  await see(kims, "Admin needs the role admin.");
  assert.equal(await kims.getByRole("link", { name: "Admin" }).count(), 0);
  await visit.inspect(kims, "refused");
  await kims.close();

  await visit.api(operator, "POST", `sessions/${session}/share`, { ttl_s: 600 });
  await visit.api(operator, "POST", `sessions/${session}/takeover`, {});
  await page.reload();
  await see(page.getByRole("region", { name: "Share links" }), "shared by noor");
  const people = page.getByRole("region", { name: "People and programs" });
  assert.equal(await button(entry(people, "admin"), "Revoke").count(), 0);
  await visit.inspect(page, "admin-tokens");
  await page.setViewportSize({ width: 360, height: 640 });
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360);
  await input(page, "Search").fill("NOOR");
  await entry(page, "kim").waitFor({ state: "detached" });
  await button(entry(people, "noor"), "Revoke").click();
  await see(page.getByRole("dialog"), `(viewer, for the session ${session})`);
  await see(page.getByRole("dialog"), "It holds control of Invoices");
  await visit.inspect(page, "admin-revoke");
  await submit(page, "Revoke");
  await see(page, "No token is found");
  assert.equal((await whoami(operator)).error.code, "unauthorized");
}

export async function adminSignedIn(visit) {
  const page = await visit.open("#policy");
  await button(page, "Sign in with Corp").click();
  await page.getByLabel("Account").fill("owner");
  await button(page, "Continue").click();
  await input(page, "Name").fill("mine");
  await button(page, "Save").click();
  await see(page, "Saved mine");
  await goTo(page, "Tokens");
  const signIns = page.getByRole("region", { name: "Single sign-on" });
  await see(signIns, "owner@corp.test at http");
  await visit.inspect(page, "admin-sign-ins");
  await button(signIns, "Revoke").click();
  await see(page.getByRole("dialog"), "This signs you out");
  await submit(page, "Revoke");
  await button(page, "Sign in with Corp").waitFor();
}

export async function adminProjects(visit, { admin, image }) {
  const page = await visit.open(`#quota&token=${admin}`);
  await button(page, "Project: default").click();
  await input(page.getByRole("dialog"), "Project").fill("Sales!");
  await button(page.getByRole("dialog"), "Open").click();
  await see(page.getByRole("dialog"), "must be up to");
  await input(page.getByRole("dialog"), "Project").fill("sales");
  await visit.inspect(page, "admin-project");
  await visit.api(admin, "PUT", "projects/sales/quota", { snapshot_bytes: 1234567891 });
  await submit(page, "Open");
  await see(figure(page, "Snapshot space"), "of 1.2 GB");
  await button(page, "Change quota").click();
  await input(page.getByRole("dialog"), "Sessions at once").fill("0");
  await input(page.getByRole("dialog"), "Memory").fill("1.5");
  await visit.inspect(page, "admin-quota-form");
  await submit(page, "Save");
  await see(figure(page, "Memory"), "0 GiB of 1.5 GiB");
  await visit.inspect(page, "admin-quota");
  assert.deepEqual((await visit.api(admin, "GET", "projects/sales/quota")).quota, {
    sessions: 0,
    memory_mib: 1536,
    snapshots: null,
    volumes: null,
    volume_bytes: null,
    snapshot_bytes: 1234567891,
    profiles: null,
  });
  assert.equal((await visit.api(admin, "GET", "projects/default/quota")).quota.sessions, null);

  await goTo(page, "Tokens");
  await button(page, "New token").click();
  await input(page.getByRole("dialog"), "Name").fill("lee");
  await input(page.getByRole("dialog"), "Admin").check();
  await submit(page, "Create token");
  const lee = await page.getByRole("textbox", { name: "Token", exact: true }).inputValue();
  await submit(page, "Done");
  assert.equal((await visit.api(lee, "POST", "sessions", {})).error.code, "rate_limited");

  const lees = await visit.open(`#quota&project=default&token=${lee}`);
  await see(figure(lees, "Sessions at once"), "0 of 0");
  assert.equal(await lees.getByRole("main").getByRole("button").count(), 0);
  await goTo(lees, "Images");
  await entry(lees, image).waitFor();
  assert.equal(await lees.getByRole("main").getByRole("button").count(), 0);
  await goTo(lees, "Nodes");
  await see(lees, "Only the first admin token can drain");
  assert.equal(await button(lees, "Drain").count(), 0);
  await lees.close();

  await goTo(page, "Images");
  await entry(page, image).waitFor();
  await visit.inspect(page, "admin-images");
  await button(entry(page, image), "Delete").click();
  await submit(page, "Delete");
  const { items } = await visit.api(admin, "GET", "images");
  assert.ok(!items.some(({ name }) => name === image));

  await goTo(page, "Nodes");
  await see(page, "This is a single server");
  await button(page, "Drain").click();
  await submit(page, "Drain");
  await see(entry(page, "This server"), "Draining");
  assert.match((await visit.api(admin, "POST", "sessions", {})).error.message, /drain/);
  await visit.inspect(page, "admin-nodes");
  await button(page, "Stop draining").click();
  await submit(page, "Stop draining");
  assert.equal((await visit.api(admin, "GET", "drain")).draining, false);
}

export async function adminRetention(visit, { admin, auditor, held, loose, markup }) {
  const exists = async (id) => !(await visit.api(admin, "GET", `replays/${id}`)).error;
  const page = await visit.open(`#retention&token=${admin}`);
  const dialog = page.getByRole("dialog");
  async function change(label, value) {
    await button(page, "Change retention").click();
    await input(dialog, label).fill(value);
    await page.keyboard.press("Enter");
  }
  await change("GB for all", "0");
  await see(dialog, "GB for all replays must be more than 0");
  await visit.inspect(page, "admin-retention-form");
  await submit(page, "Cancel");
  await change("GB for all", "0.000001");
  await see(dialog, "The oldest replays, until the rest fit in 1.0 KB");
  await visit.inspect(page, "admin-retention-warning");
  assert.equal(await dialog.locator(".danger:focus").count(), 0);
  await submit(page, "Cancel");
  assert.ok(await exists(loose));
  // A press in the very moment that the warning appears is the second half of a double tap.
  await page.evaluate(() => {
    const observer = new MutationObserver(() => {
      const danger = /** @type {HTMLElement | null} */ (document.querySelector("dialog .danger"));
      if (!danger) return;
      observer.disconnect();
      danger.click();
      document.body.dataset.acted = String(danger.ariaBusy === "true");
    });
    observer.observe(document.body, { childList: true });
  });
  await change("GB for all", "0.000001");
  assert.equal(await page.locator("body[data-acted]").getAttribute("data-acted"), "false");
  await submit(page, "Shorten and delete");
  assert.deepEqual([await exists(held), await exists(loose)], [true, false]);
  await visit.inspect(page, "admin-retention");
  await change("GB for all", "");
  await see(figure(page, "Room for all replays"), "No limit");

  const log = await visit.open(`#token=${auditor}`);
  await log.getByRole("link", { name: "Log", exact: true }).click();
  const lines = log.getByRole("listitem").locator("p:first-child");
  await lines.first().waitFor();
  assert.deepEqual(
    (await lines.allInnerTexts()).slice(0, 6).map((text) => text.trim()),
    [
      "admin set replays to be kept without limit",
      `Retention deleted the replay ${loose}`,
      "admin set replays to be kept up to 1.0 KB in all",
      `admin placed a legal hold on the replay ${held}`,
      `admin erased event 1 (session.started) from the replay ${held}`,
      `admin lifted their legal hold on the replay ${held}`,
    ],
  );
  await see(log, `Reason: ${markup}`);
  assert.equal(await log.getByRole("link", { name: loose }).count(), 0);
  await visit.inspect(log, "audit-log");
  await log.evaluate((id) => (location.hash = `log&replay=${id}`), loose);
  await until("only that replay's entry is left", async () => (await lines.count()) === 1);
  await see(log, "took more room than they may");
}

/** A real fleet takes root and Nomad. Here one server stands behind the prefix of each node. */
export async function adminFleet(visit, { admin }) {
  const page = await visit.open(`#token=${admin}`);
  const node = { address: "http://node.test:7700", room: true, sessions: 3, version: "1" };
  const items = [
    { ...node, name: "a", state: "ready" },
    { ...node, name: "b", state: "missing", sessions: null, version: null },
  ];
  const changes = [];
  await page.route(/\/v1\/nodes\?/, (route) => route.fulfill({ json: { items, next: null } }));
  await page.route(/\/nodes\/\w+(\/|$)/, (route) => {
    const [method, url] = [route.request().method(), route.request().url()];
    if (method !== "GET") changes.push(`${method} ${new URL(url).pathname}`);
    if (url.endsWith("/v1/nodes/b")) return route.fulfill({ json: {} });
    return route.continue({ url: url.replace("/nodes/a/", "/") });
  });
  await page.getByRole("link", { name: "Admin" }).click();
  await goTo(page, "Nodes");
  await button(entry(page, "a"), "Drain").click();
  await submit(page, "Drain");
  await see(entry(page, "a"), "Draining");
  await visit.inspect(page, "admin-fleet");
  await button(entry(page, "a"), "Stop draining").click();
  await submit(page, "Stop draining");
  await button(entry(page, "b"), "Retire").click();
  await submit(page, "Retire");
  await goTo(page, "Retention");
  await see(page.getByRole("region", { name: "Node b" }), "It is missing");
  await button(page.getByRole("region", { name: "Node a" }), "Change retention").click();
  await submit(page, "Save");
  assert.deepEqual(changes, [
    "PUT /nodes/a/v1/drain",
    "DELETE /nodes/a/v1/drain",
    "DELETE /v1/nodes/b",
    "PUT /nodes/a/v1/replay-retention",
  ]);
}
