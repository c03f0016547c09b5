// Volumes, their mounts and their files.
import { once } from "node:events";
import { createServer } from "node:net";
import {
  after,
  ask,
  assert,
  create,
  differs,
  duringTakeover,
  e2b,
  fails,
  isNewest,
  refused,
  sessionId,
  supported,
} from "./harness.mjs";

const { AuthenticationError, SandboxError, Volume, VolumeError } = e2b;
const NoVolume = e2b.VolumeNotFoundError ?? e2b.NotFoundError;
const NoPath = e2b.VolumePathNotFoundError ?? e2b.NotFoundError;

async function newVolume(options) {
  const volume = await Volume.create(`e2b-${crypto.randomUUID()}`, options);
  after(() => Volume.destroy(volume.volumeId));
  return volume;
}

const mount = (volume) => create({ volumeMounts: { "/mnt/data": volume } });
const run = async (sandbox, command) => (await sandbox.commands.run(command)).stdout;
const described = (volume) => ask("api", "agent", "GET", `/v1/volumes/${volume.name}`);

function without(...names) {
  for (const name of names) {
    const value = process.env[name];
    after(() => (process.env[name] = value));
    delete process.env[name];
  }
}

differs(
  "Volume.create",
  "The token needs a grant for the name, which has no capital letters.",
  async () => {
    const volume = await newVolume();
    assert.equal((await described(volume)).bytes, 0);
    await fails(Volume.create(volume.name), VolumeError, /^409: .* already/);
    await fails(Volume.create("other"), VolumeError, /^403: .*no grant/);
    await fails(Volume.create("e2b-A"), VolumeError, /^400: .*a-z, 0-9/);
  },
);

supported(["Volume.list", "Volume.getInfo", "Volume.connect"], "find a volume", async () => {
  const volume = await newVolume();
  const { volumeId, name } = volume;
  await ask("api", "admin", "POST", "/v1/volumes", { name: "not-granted" });
  after(() => ask("api", "admin", "DELETE", "/v1/volumes/not-granted"));
  assert.deepEqual(await Volume.list(), [{ volumeId, name }]);
  assert.equal((await Volume.getInfo(volumeId)).name, name);
  await volume.writeFile("/a", "one");
  assert.equal(await (await Volume.connect(volumeId)).readFile("/a"), "one");
  await fails(Volume.connect("e2b-none"), NoVolume, /not found/);
});

supported("Volume.destroy", "deletes its files, and ends its token", async () => {
  const volume = await newVolume();
  await volume.writeFile("/a", "one");
  assert.equal(await Volume.destroy(volume.volumeId), true);
  assert.equal(await Volume.destroy(volume.volumeId), false);
  const again = await Volume.create(volume.name);
  assert.deepEqual(await again.list("/"), []);
  await fails(volume.exists("/a"), AuthenticationError, /destroyed/);
});

supported("Sandbox.create({ volumeMounts })", "carries files to the next sandbox", async () => {
  const volume = await newVolume();
  await volume.writeFile("/given", "in ");
  const first = await mount(volume);
  await run(first, "cd /mnt/data && cat given > made && printf out >> made");
  await first.kill();
  const second = await mount(volume.name);
  assert.equal(await run(second, "cat /mnt/data/made"), "in out");
  assert.deepEqual((await second.getInfo()).volumeMounts, [
    { name: volume.name, path: "/mnt/data" },
  ]);
  await second.kill();
  assert.equal(await volume.readFile("/made"), "in out");
});

differs(
  ["Sandbox.create({ volumeMounts })", "Volume.destroy"],
  "One sandbox at a time may mount a volume, which cannot be destroyed meanwhile.",
  async () => {
    const volume = await newVolume();
    await mount(volume);
    await fails(mount(volume), SandboxError, /is using the volume/);
    await fails(Volume.destroy(volume.volumeId), VolumeError, /^409: .*is using the volume/);
  },
);

supported(["volume.writeFile", "volume.readFile"], "take each form of data", async () => {
  const volume = await newVolume();
  const bytes = Uint8Array.from({ length: 3_000_000 }, (_, i) => i % 251);
  const blob = new Blob([bytes]);
  const forms = { text: "größe", empty: "", buffer: bytes.buffer, blob, stream: blob.stream() };
  const entries = await Promise.all(
    Object.entries(forms).map(([name, data]) => volume.writeFile(`/in/${name}`, data)),
  );
  assert.deepEqual(
    entries.map(({ path, type, size }) => [path, type, size]),
    Object.keys(forms).map((name, i) => [`/in/${name}`, "file", [7, 0][i] ?? bytes.length]),
  );
  assert.equal(await volume.readFile("/in/text"), "größe");
  assert.equal(await volume.readFile("in/empty"), "");
  assert.deepEqual(await volume.readFile("/in/stream", { format: "bytes" }), bytes);
  assert.deepEqual(await (await volume.readFile("/in/buffer", { format: "blob" })).bytes(), bytes);
  await volume.writeFile("/copy", await volume.readFile("/in/blob", { format: "stream" }));
  assert.deepEqual(await volume.readFile("/copy", { format: "bytes" }), bytes);
  await fails(volume.readFile("/none"), NoPath, /not found/);
  await fails(volume.readFile("/in"), VolumeError, /is a folder/);
});

supported("volume.writeFile({ force, mode })", "replaces a file only if asked", async () => {
  const volume = await newVolume();
  assert.equal((await volume.writeFile("/a", "one", { mode: 0o600 })).mode, 0o600);
  await fails(volume.writeFile("/a", "two"), VolumeError, /^409: .*pass force/);
  assert.equal(await volume.readFile("/a"), "one");
  await volume.writeFile("/a", "two", { force: true, uid: 1000, gid: 1000 });
  assert.equal(await run(await mount(volume), "cd /mnt/data; cat a; stat -c %a a"), "two600\n");
});

supported("volume.writeFile", "leaves nothing of a write that is over the quota", async () => {
  const volume = await newVolume();
  await ask("api", "agent", "PUT", `/v1/volumes/${volume.name}`, { quota_bytes: 2 ** 20 });
  await volume.writeFile("/small", "one");
  await fails(volume.writeFile("/large", "x".repeat(2 ** 21)), VolumeError, /^413: .*quota_bytes/);
  assert.deepEqual(
    (await volume.list("/")).map(({ name }) => name),
    ["small"],
  );
});

supported(
  ["volume.makeDir", "volume.makeDir({ force, mode })", "volume.list", "volume.list({ depth })"],
  "make and list folders",
  async () => {
    const volume = await newVolume();
    await fails(volume.makeDir("/a/b"), NoPath, /not found/);
    const made = await volume.makeDir("/a/b", { force: true, mode: 0o700 });
    assert.deepEqual([made.name, made.type, made.mode], ["b", "directory", 0o700]);
    await fails(volume.makeDir("/a"), VolumeError, /^409: .*exists/);
    await volume.makeDir("/a", { force: true });
    await volume.makeDir("/a/b/c");
    const paths = async (...args) => (await volume.list(...args)).map(({ path }) => path);
    assert.deepEqual(await paths("/"), ["/a"]);
    assert.deepEqual(await paths("/a/", { depth: 2 }), ["/a/b", "/a/b/c"]);
    await fails(volume.list("/none"), NoPath, /not found/);
    assert.equal(await run(await mount(volume), "stat -c %a /mnt/data/a/b"), "700\n");
  },
);

supported(["volume.exists", "volume.remove"], "find and delete a tree", async () => {
  const volume = await newVolume();
  await volume.writeFile("/a/b", "one");
  assert.equal(await volume.exists("/a/b"), true);
  await fails(volume.remove("/"), VolumeError, /destroy the volume/);
  await volume.remove("/a");
  assert.equal(await volume.exists("/a"), false);
  await fails(volume.remove("/a"), NoPath, /not found/);
  assert.equal(await run(await mount(volume), "ls -A /mnt/data"), "");
});

differs("volume.getInfo", "`atime` and `ctime` are `mtime`, which a volume keeps.", async () => {
  const volume = await newVolume();
  const sandbox = await mount(volume);
  await run(sandbox, "cd /mnt/data && echo hi > a && touch -d 2020-01-02T03:04:05Z a && ln -s a b");
  await sandbox.kill();
  const time = new Date("2020-01-02T03:04:05Z");
  assert.deepEqual(await volume.getInfo("/a"), {
    ...{ name: "a", path: "/a", type: "file", size: 3, mode: 0o644, uid: 1000, gid: 1000 },
    ...{ atime: time, mtime: time, ctime: time },
  });
  const { type, target } = await volume.getInfo("/b");
  assert.deepEqual([type, target], ["symlink", "a"]);
});

supported("volume.updateMetadata", "sets the mode", async () => {
  const volume = await newVolume();
  await volume.writeFile("/tool", "echo ran");
  assert.equal((await volume.updateMetadata("/tool", { mode: 0o755, uid: 1000 })).mode, 0o755);
  await fails(volume.updateMetadata("/none", { mode: 0o755 }), NoPath, /not found/);
  assert.equal(await run(await mount(volume), "/mnt/data/tool"), "ran\n");
});

refused(
  ["writeFile", "makeDir", "updateMetadata"].map((name) => `volume.${name}({ uid, gid })`),
  "A volume's files belong to `user`, so no id but 1000 is taken.",
  async () => {
    const volume = await newVolume();
    await fails(volume.writeFile("/a", "one", { uid: 0 }), VolumeError, /belong to `user`/);
    await fails(volume.makeDir("/a", { gid: 1001 }), VolumeError, /belong to `user`/);
    await fails(volume.updateMetadata("/", { uid: 1001 }), VolumeError, /belong to `user`/);
    assert.deepEqual(await volume.list("/"), []);
  },
);

supported("volume.writeFile", "goes through the sandbox that has the volume", async () => {
  const volume = await newVolume();
  const sandbox = await mount(volume);
  await run(sandbox, "echo live > /mnt/data/a");
  assert.equal(await volume.readFile("/a"), "live\n");
  await volume.writeFile("/b", "given");
  assert.equal(await run(sandbox, "cat /mnt/data/b"), "given");
  assert.equal((await described(volume)).saved_by, sessionId(sandbox));
  await duringTakeover(sandbox, () =>
    fails(volume.writeFile("/c", ""), VolumeError, /human_in_control/),
  );
  const calls = await ask("events", sessionId(sandbox), "call");
  assert.ok(calls.some(({ data }) => data.params?.path === "/mnt/data/b"));
});

supported("volume.readFile({ token })", "reaches its own volume alone", async () => {
  const [volume, other] = [await newVolume(), await newVolume()];
  await fails(other.readFile("/a", { token: volume.token }), AuthenticationError, /another volume/);
  await fails(Volume.list({ apiKey: volume.token }), AuthenticationError, /./);
  const sandbox = await create({ volumeMounts: { "/data": volume, "/other": other } });
  await run(sandbox, "echo hidden > /other/a; cd /data; ln -s /other out; ln -s /other/a a");
  for (const attempt of [
    () => volume.readFile("/a"),
    () => volume.readFile("/out/a"),
    () => volume.getInfo("/out/a"),
    () => volume.list("/out"),
    () => volume.writeFile("/a", "changed", { force: true }),
    () => volume.writeFile("/out/new/b", "changed"),
    () => volume.makeDir("/out/new", { force: true }),
    () => volume.updateMetadata("/a", { mode: 0o777 }),
    () => volume.remove("/out/a"),
  ]) {
    await fails(attempt, VolumeError, /^403: .*leads out of/);
  }
  await fails(volume.readFile("/../other/a"), VolumeError, /may not have \.\./);
  await volume.remove("/out");
  assert.equal(await run(sandbox, "cd /other; stat -c '%n %a' *; cat a"), "a 644\nhidden\n");
});

differs(
  ["list", "makeDir", "getInfo", "exists", "updateMetadata", "readFile", "writeFile", "remove"].map(
    (name) => `volume.${name}`,
  ),
  "They need `E2B_VOLUME_API_URL` too, and without it send nothing.",
  async () => {
    without("E2B_ACCESS_TOKEN", "E2B_VOLUME_API_URL");
    const volume = await newVolume({ domain: "elsewhere.test" });
    // Whatever the SDK did send would end here.
    let connections = 0;
    const trap = createServer((socket) => socket.destroy(void connections++));
    await once(trap.listen(0, "127.0.0.1"), "listening");
    after(() => trap.close());
    const proxy = `http://127.0.0.1:${trap.address().port}`;
    await fails(volume.writeFile("/a", "one", { proxy }), TypeError, /set E2B_VOLUME_API_URL to/);
    assert.equal(connections, 0);
    assert.equal(volume.token.includes(volume.name), isNewest);
  },
);
