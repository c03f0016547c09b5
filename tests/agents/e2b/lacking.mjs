// What Deskbox does in another way: building templates, storing secrets, and the MCP gateway.
import { assert, create, e2b, fails, refused, shared, supported } from "./harness.mjs";

const { BuildError, Secret, SecretError, SandboxError, Template, TemplateError } = e2b;
const IMAGES = "An admin builds an [image](images.md).";
const SECRETS = "An admin stores [secrets](policy.md#secrets), and a policy names them.";
const GATEWAY = "There is no MCP gateway. Deskbox is an [MCP server](mcp.md) itself.";
const newest = true;

const template = () => Template().fromImage("debian:13").runCmd("touch /built");

supported(["Template.toJSON", "Template.toDockerfile"], "need no server", async () => {
  assert.equal(JSON.parse(await Template.toJSON(template())).fromImage, "debian:13");
  assert.match(Template.toDockerfile(template()), /^FROM debian:13\nRUN touch \/built/);
});

refused(
  ["Template.build", "Template.buildInBackground", "Template.getBuildStatus"],
  IMAGES,
  async () => {
    const advice = /deskbox image build/;
    await fails(Template.build(template(), "mine"), BuildError, advice);
    await fails(Template.buildInBackground(template(), "mine"), BuildError, advice);
    await fails(Template.getBuildStatus({ templateId: "a", buildId: "b" }), BuildError, advice);
  },
);

refused(["Template.assignTags", "Template.removeTags", "Template.getTags"], IMAGES, async () => {
  const advice = /deskbox image build/;
  await fails(Template.assignTags("default:v1", "stable"), TemplateError, advice);
  await fails(Template.removeTags("default", "stable"), TemplateError, advice);
  await fails(Template.getTags("default"), TemplateError, advice);
});

refused(
  ["create", "update", "getInfo", "exists", "destroy", "list"]
    .map((method) => `Secret.${method}`)
    .concat("SecretPaginator.nextItems"),
  SECRETS,
  async () => {
    const advice = /PUT \/v1\/secrets/;
    await fails(Secret.create("key", "value"), SecretError, advice);
    await fails(Secret.update("key", "value"), SecretError, advice);
    await fails(Secret.getInfo("key"), SecretError, advice);
    await fails(Secret.exists("key"), SecretError, advice);
    await fails(Secret.destroy("key"), SecretError, advice);
    await fails(Secret.list().nextItems(), SecretError, advice);
  },
  { newest },
);

refused(
  ["Secret.fill", "Secret.iamToken"],
  SECRETS,
  async () => {
    const headers = { Authorization: Secret.fill("key") };
    const network = { allowOut: ["api.test"], rules: { "api.test": [{ transform: { headers } }] } };
    await fails(create({ network }), SandboxError, /^422: .*secret/);
    const tokens = { cloud: Secret.iamToken({ audience: "api.test", tokenType: "JWT-SVID" }) };
    await fails(create({ iam: { tokens } }), SandboxError, /^422: .*secret/);
  },
  { newest },
);

refused(
  ["Sandbox.create({ mcp })", "sandbox.getMcpUrl", "sandbox.getMcpToken"],
  GATEWAY,
  async () => {
    await fails(create({ mcp: { time: {} } }), SandboxError, /^422: .*\/mcp/);
    // As on E2B, these two are of use only in a sandbox that was created with `mcp`.
    const sandbox = await shared();
    assert.match(sandbox.getMcpUrl(), /^https:\/\/50005-/);
    await fails(sandbox.getMcpToken(), SandboxError, /sudo/);
  },
);
