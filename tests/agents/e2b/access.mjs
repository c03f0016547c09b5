// Keys, access tokens and the health check.
import { after, ask, assert, create, e2b, fails, supported } from "./harness.mjs";

const { AuthenticationError, Sandbox, SandboxError } = e2b;

supported("sandbox.isRunning", "is true until the sandbox is killed", async () => {
  const sandbox = await create();
  assert.equal(await sandbox.isRunning(), true);
  await sandbox.kill();
  assert.equal(await sandbox.isRunning(), false);
});

supported("Sandbox.create({ apiKey })", "needs an agent's token", async () => {
  const apiKey = `e2b_${"0".repeat(40)}`;
  await fails(Sandbox.create({ apiKey }), AuthenticationError, /this is a Deskbox server/);
  const viewer = await ask("mint", "viewer");
  await fails(Sandbox.create({ apiKey: viewer.key }), SandboxError, /^403: .*agent or admin/);
});

supported("Sandbox.create({ apiKey })", "gives access that ends with the key", async () => {
  const { id, key } = await ask("mint", "agent", { subject: "e2b-program" });
  const sandbox = await Sandbox.create({ apiKey: key });
  after(() => Sandbox.kill(sandbox.sandboxId));
  assert.equal(await sandbox.isRunning(), true);
  await ask("api", "admin", "DELETE", `/v1/tokens/${id}`);
  await fails(sandbox.isRunning(), AuthenticationError, /the token that it came from is gone/);
});

supported("Sandbox.create({ apiUrl })", "says what a wrong address lacks", async () => {
  const base = process.env.E2B_API_URL;
  const apiUrl = base.replace(/\/e2b$/, "");
  await fails(Sandbox.create({ apiUrl }), SandboxError, /address followed by \/e2b/);
  const { commands } = await create({ sandboxUrl: apiUrl });
  await fails(commands.run("true"), e2b.InvalidArgumentError, /address followed by \/e2b/);
  await fails(Sandbox.create({ apiUrl: `${base}/e2b` }), SandboxError, /end in \/e2b just once/);
});
