// sandbox.files, and the URLs that are signed for one file.
import { createHash, randomBytes } from "node:crypto";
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
  shared,
  supported,
  until,
} from "./harness.mjs";

const { FileNotFoundError, InvalidArgumentError, Sandbox, SandboxError, TemplateError } = e2b;
const NAMES = [
  "a b",
  "größe 日本語 🙂",
  `"double" 'single'`,
  "100% a+b %41",
  "a&b=c;d#e?f",
  "back\\slash\\",
  "~tilde",
  "-dash",
  "tab\there",
  " edges ",
];

// Through our own API, so that a check does not rest on the call that it checks.
async function run(sandbox, command, more = {}) {
  const path = `/v1/sessions/${sessionId(sandbox)}/exec`;
  const result = await ask("api", "admin", "POST", path, { command, ...more });
  assert.equal(result.exit_code, 0, result.stderr);
  return result.stdout;
}

const quoted = (text) => `'${text.replaceAll("'", `'\\''`)}'`;
const sha256 = (bytes) => createHash("sha256").update(bytes).digest("hex");
const hashOf = async (sandbox, path) => (await run(sandbox, `sha256sum <${path}`)).slice(0, 64);

async function underPolicy(name, policy) {
  return create({ apiKey: await ask("key_for_policy", name, policy) });
}

supported(["files.write", "files.read"], "take text, bytes and blobs", async () => {
  const sandbox = await shared();
  const bytes = randomBytes(3_000_001);
  assert.deepEqual(await sandbox.files.write("./new/../new2/data", new Blob([bytes])), {
    name: "data",
    type: "file",
    path: "/home/user/new2/data",
    metadata: undefined,
  });
  assert.equal(await hashOf(sandbox, "new2/data"), sha256(bytes));
  const read = (format) => sandbox.files.read("~/new2/data", { format });
  assert.equal(sha256(await read("bytes")), sha256(bytes));
  assert.equal(sha256(await (await read("blob")).bytes()), sha256(bytes));
  assert.equal(sha256(await new Response(await read("stream")).bytes()), sha256(bytes));

  await sandbox.files.write("new2/data", "");
  assert.equal(await read("text"), "");
  assert.equal((await read("bytes")).length, 0);
});

supported(["files.write", "files.read"], "keep names as they are", async () => {
  const sandbox = await shared();
  for (const name of NAMES) {
    assert.equal((await sandbox.files.write(`names/${name}`, name)).name, name);
    assert.equal(await run(sandbox, `cat names/${quoted(name)}`), name);
    assert.equal(await sandbox.files.read(`names/${name}`), name);
  }
  const listed = await sandbox.files.list("names");
  assert.deepEqual(listed.map(({ name }) => name).sort(), NAMES.toSorted());
  await run(sandbox, "mkdir latin; echo coffee >latin/$'caf\\xe9'");
  const [{ path }] = await sandbox.files.list("latin");
  assert.equal(await sandbox.files.read(path), "coffee\n");
});

supported(["files.write", "files.read"], "fail with the SDK's errors", async () => {
  const { files } = await shared();
  await fails(files.read("missing"), FileNotFoundError, /\/home\/user\/missing/);
  await fails(files.read("/etc"), InvalidArgumentError, /is a folder/);
  await fails(files.write("/tmp", "a"), InvalidArgumentError, /not a regular file/);
  await fails(files.write("/etc/new", "a".repeat(30e6)), SandboxError, /Permission denied/);
  await fails(files.list("/var/spool/deskbox"), SandboxError, /Permission denied/);
  await assert.rejects(files.write("cut\0short", "a"));
  assert.equal(await files.exists("cut"), false);
});

differs(
  ["files.write", "files.read"],
  "A path with a line break is refused; `writeFiles` and the other calls take one.",
  async () => {
    const sandbox = await shared();
    await fails(sandbox.files.write("two\nlines", "a"), InvalidArgumentError, /line break/);
    assert.equal(await sandbox.files.exists("two"), false);
    await sandbox.files.writeFiles([{ path: "two\nlines", data: "a" }]);
    await fails(sandbox.files.read("two\nlines"), InvalidArgumentError, /line break/);
    await sandbox.files.rename("two\nlines", "one line");
    assert.equal(await sandbox.files.read("one line"), "a");
  },
);

supported("files.writeFiles", "writes each file of a form", async () => {
  const sandbox = await shared();
  const big = randomBytes(2_000_000);
  const entries = [
    ...NAMES.map((name) => ({ path: `many/${name}`, data: name })),
    { path: "/tmp/many/big", data: new Blob([big]) },
    ...Array.from({ length: 100 }, (_, i) => ({ path: `many/n/${i}`, data: "x".repeat(i * 9) })),
  ];
  const written = await sandbox.files.writeFiles(entries);
  const absolute = ({ path }) => (path.startsWith("/") ? path : `/home/user/${path}`);
  assert.deepEqual(written.map(absolute), entries.map(absolute));
  assert.equal(await run(sandbox, `cd many; cat -- ${NAMES.map(quoted).join(" ")}`), NAMES.join(""));
  assert.equal(await run(sandbox, "cat many/n/* | wc -c"), "44550\n");
  assert.equal(await hashOf(sandbox, "/tmp/many/big"), sha256(big));
  const half = [entries[0], { path: "/etc/new", data: "" }];
  await fails(sandbox.files.writeFiles(half), SandboxError, /after writing 1 of the files.*denied/);
});

for (const option of ["gzip", "useOctetStream"]) {
  supported(`files.write({ ${option} })`, "gives the same file", async () => {
    const sandbox = await shared();
    const text = randomBytes(1000).toString("hex").repeat(10_000);
    await sandbox.files.write(option, text, { [option]: true });
    assert.equal(await hashOf(sandbox, option), sha256(text));
    await sandbox.files.writeFiles([{ path: option, data: "" }], { [option]: true });
    assert.equal(await hashOf(sandbox, option), sha256(""));
  });
}

supported(["files.writeFiles", "files.read"], "take a project's files all at once", async () => {
  const { files } = await shared();
  const paths = Array.from({ length: 400 }, (_, i) => `project/${i}`);
  const entries = paths.map((path) => ({ path, data: path }));
  await files.writeFiles(entries, { gzip: true });
  assert.deepEqual(await Promise.all(paths.map((path) => files.read(path))), paths);
  assert.ok((await Promise.all(paths.map((path) => files.exists(path)))).every(Boolean));
});

supported("files.read({ gzip })", "gives the same file", async () => {
  const sandbox = await shared();
  await run(sandbox, "echo plain >plain");
  assert.equal(await sandbox.files.read("plain", { gzip: true }), "plain\n");
});

supported("files.write", "takes a stream, and keeps the old file if that fails", async () => {
  const sandbox = await shared();
  const piece = randomBytes(1_000_000);
  await sandbox.files.write("streams/file", ReadableStream.from([piece, piece, piece]));
  const hash = sha256(Buffer.concat([piece, piece, piece]));
  assert.equal(await hashOf(sandbox, "streams/file"), hash);

  const count = async () => Number(await run(sandbox, "ls -A streams | wc -l"));
  async function* broken() {
    yield piece;
    if (isNewest) await until(async () => (await count()) === 2);
    throw new Error("the source broke");
  }
  await assert.rejects(sandbox.files.write("streams/file", ReadableStream.from(broken())));
  await until(async () => (await count()) === 1);
  assert.equal(await hashOf(sandbox, "streams/file"), hash);
});

refused(
  ["files.write({ metadata })", "files.watchDir({ includeEntry, allowNetworkMounts })"],
  "The SDK asks for a newer envd. Keep metadata in a file, and call `getInfo` on an event.",
  async () => {
    const { files } = await shared();
    await fails(files.write("tagged", "", { metadata: { a: "b" } }), TemplateError, /metadata/);
    for (const option of ["includeEntry", "allowNetworkMounts"]) {
      const watching = files.watchDir("/tmp", () => {}, { [option]: true });
      await fails(watching, TemplateError, /update the template/);
    }
  },
  { newest: true },
);

supported(["files.getInfo", "files.exists"], "describe files, folders and links", async () => {
  const sandbox = await shared();
  const { files } = sandbox;
  await run(
    sandbox,
    `mkdir info; cd info; printf abc >file; chmod 640 file; touch -d 2020-01-02T03:04:05Z file
     ln -s file link; ln -s none dangling`,
  );
  assert.deepEqual(await files.getInfo("info/file"), {
    name: "file",
    type: "file",
    path: "/home/user/info/file",
    size: 3,
    mode: 0o640,
    permissions: "-rw-r-----",
    owner: "user",
    group: "user",
    modifiedTime: new Date("2020-01-02T03:04:05Z"),
    symlinkTarget: undefined,
    metadata: undefined,
  });
  const link = await files.getInfo("info/link");
  assert.equal(link.symlinkTarget, "/home/user/info/file");
  assert.equal(link.type, isNewest ? "symlink" : "file");
  assert.equal((await files.getInfo("/etc")).permissions, "drwxr-xr-x");
  assert.equal(await files.exists("info/dangling"), true);
  assert.equal(await files.exists("info/none"), false);
  assert.equal(await files.exists("info/file/below"), false);
  await fails(files.getInfo("info/none"), FileNotFoundError, /info\/none/);
});

supported(["files.list", "files.list({ depth })"], "lists to a depth", async () => {
  const sandbox = await shared();
  await run(sandbox, "mkdir -p deep/a/b/c; touch deep/z; ln -s deep deeper");
  const list = async (...args) =>
    (await sandbox.files.list(...args)).map(({ type, name, path }) => `${type} ${name} ${path}`);
  assert.deepEqual(await list("deeper/"), [
    "dir a /home/user/deeper/a",
    "file z /home/user/deeper/z",
  ]);
  assert.deepEqual(await list("deep", { depth: 2 }), [
    "dir a /home/user/deep/a",
    "dir b /home/user/deep/a/b",
    "file z /home/user/deep/z",
  ]);
  assert.ok((await list("/")).includes("dir etc /etc"));
  await fails(list("missing"), FileNotFoundError, /missing/);
  await fails(list("deep/z"), InvalidArgumentError, /not a folder/);
});

differs("files.list", "More than 10,000 entries are an error.", async () => {
  const sandbox = await shared();
  await run(sandbox, "mkdir wide; cd wide; touch {1..10000}");
  assert.equal((await sandbox.files.list("wide")).length, 10_000);
  await run(sandbox, "touch wide/more");
  await fails(sandbox.files.list("wide"), InvalidArgumentError, /over 10000 entries/);
});

supported("files.makeDir", "makes the folders above too", async () => {
  const sandbox = await shared();
  assert.equal(await sandbox.files.makeDir("made/in side"), true);
  assert.equal(await sandbox.files.makeDir("made/in side"), false);
  await run(sandbox, "touch 'made/in side/file'");
  await fails(sandbox.files.makeDir("made/in side/file"), InvalidArgumentError, /not a folder/);
  await fails(sandbox.files.makeDir("made/in side/file/a"), InvalidArgumentError, /Not a dir/);
});

supported("files.rename", "moves and replaces", async () => {
  const sandbox = await shared();
  await run(sandbox, "echo one >one; echo two >two");
  assert.equal((await sandbox.files.rename("one", "two")).path, "/home/user/two");
  await sandbox.files.rename("two", "/dev/shm/new/three");
  assert.equal(await run(sandbox, "[ ! -e one -a ! -e two ] && cat /dev/shm/new/three"), "one\n");
  await fails(sandbox.files.rename("one", "two"), FileNotFoundError, /one/);
});

supported("files.remove", "removes a tree, a link and what is not there", async () => {
  const sandbox = await shared();
  await run(sandbox, "mkdir -p doomed/in kept; touch doomed/in/a kept/b; ln -s kept link");
  for (const path of ["doomed", "doomed", "link"]) await sandbox.files.remove(path);
  await run(sandbox, "[ ! -e doomed -a ! -L link -a -e kept/b ]");
  await fails(sandbox.files.remove(""), InvalidArgumentError, /path/);
  await fails(sandbox.files.remove("/etc/passwd"), SandboxError, /Permission denied/);
});

async function watch(sandbox, path, options) {
  const seen = { events: [], exits: [] };
  await sandbox.files.makeDir(path);
  seen.handle = await sandbox.files.watchDir(
    path,
    ({ type, name }) => void seen.events.push(`${type} ${name}`),
    { onExit: (error) => void seen.exits.push(error), ...options },
  );
  after(() => seen.handle.stop());
  return seen;
}

supported(["files.watchDir", "WatchHandle.stop"], "tells of changes until it stops", async () => {
  const sandbox = await shared();
  const { events, exits, handle } = await watch(sandbox, "watched");
  await sandbox.files.write("watched/a", "text");
  await run(sandbox, "cd watched; chmod +x a; mv a b; rm b");
  await until(() => events.includes("remove b"));
  assert.deepEqual(events, ["create a", "write a", "chmod a", "rename a", "create b", "remove b"]);
  await handle.stop();
  await until(() => exits.length);
  const count = "find /proc/[0-9]*/fdinfo -type f | xargs grep -lsF \"ino:$(printf %x $(stat -c %i watched)) \" | wc -l";
  await until(async () => (await run(sandbox, count, { user: "root" })) === "0\n");

  await fails(sandbox.files.watchDir("missing", assert.fail), FileNotFoundError, /missing/);
  await fails(sandbox.files.watchDir("/etc/passwd", assert.fail), InvalidArgumentError, /Not a/);
});

supported("files.watchDir({ recursive })", "follows new folders", async () => {
  const sandbox = await shared();
  const { events } = await watch(sandbox, "tree", { recursive: true });
  await sandbox.files.write("tree/a/b/c", "text");
  await until(() => events.includes("write a/b/c"));
  assert.deepEqual(events.slice(0, 3), ["create a", "create a/b", "create a/b/c"]);
});

supported("files.watchDir({ timeoutMs, onExit })", "ends in time", async () => {
  const { exits } = await watch(await shared(), "timed", { timeoutMs: 1500 });
  assert.ok((await until(() => exits[0])) instanceof e2b.TimeoutError);
});

differs(
  "files.watchDir",
  "A takeover or an overflow ends a watch, with an error to `onExit`.",
  async () => {
    const sandbox = await shared();
    const { events, exits } = await watch(sandbox, "private");
    const exec = `/v1/sessions/${sessionId(sandbox)}/exec`;
    await duringTakeover(sandbox, async () => {
      await ask("api", "operator", "POST", exec, { command: "touch private/diary" });
      assert.match((await until(() => exits[0])).message, /human_in_control|took over/);
    });
    assert.deepEqual(events, []);

    const tree = await watch(sandbox, "small", { recursive: true });
    await run(sandbox, "mkdir huge; cd huge; touch {0..10000}; mv ~/huge ~/small");
    assert.match((await until(() => tree.exits[0])).message, /overflowed/);
  },
);

const EVERY_CALL = {
  read: (files, options) => files.read("/etc/hostname", options),
  list: (files, options) => files.list("/etc", options),
  getInfo: (files, options) => files.getInfo("/etc", options),
  watchDir: async (files, options) => (await files.watchDir("/etc", () => {}, options)).stop(),
  write: (files, options) => files.write("gated", "a", options),
  makeDir: (files, options) => files.makeDir("gated.d", options),
  rename: (files, options) => files.rename("gated", "gated.d/a", options),
  remove: (files, options) => files.remove("gated.d", options),
};
const CHANGING = ["write", "makeDir", "rename", "remove"];

supported("files.write", "passes the gate, as every call on files does", async () => {
  const sandbox = await shared();
  await duringTakeover(sandbox, async () => {
    for (const call of Object.values(EVERY_CALL))
      await fails(call(sandbox.files), SandboxError, /human_in_control/);
  });
  await sandbox.files.write("recorded", "abc");
  const isWrite = ({ data }) => data.result?.sha256 === sha256("abc");
  const event = await until(async () =>
    (await ask("events", sessionId(sandbox), "result")).find(isWrite),
  );
  assert.equal(event.actor.subject, "e2b-program");

  const { files } = await underPolicy("no-shell", { shell: false, sudo: true });
  for (const [name, call] of Object.entries(EVERY_CALL)) {
    await fails(call(files, { user: "root" }), SandboxError, /"shell": false/);
    if (CHANGING.includes(name)) await fails(call(files), SandboxError, /"shell": false/);
    else await call(files);
  }
});

supported("files.write", "waits for a person if the policy confirms commands", async () => {
  const sandbox = await underPolicy("confirming", { confirm: ["exec"], sudo: true });
  for (const [decision, data] of [
    ["allow", "allowed"],
    ["deny", "denied"],
  ]) {
    const writing = sandbox.files.write("asked", data.repeat(1e6)).catch((error) => error);
    await ask("decide", sessionId(sandbox), decision);
    assert.equal((await writing) instanceof SandboxError, decision === "deny");
    assert.ok((await sandbox.files.read("asked")) === "allowed".repeat(1e6));
  }
  await fails(sandbox.files.read("/etc/shadow", { user: "root" }), SandboxError, /confirms "exec"/);
});

differs(
  ["files.read({ user })", "files.write({ user })"],
  "The users are `user`, and `root` if the policy has `sudo`.",
  async () => {
    const { files } = await shared();
    for (const call of Object.values(EVERY_CALL)) {
      await fails(call(files, { user: "root" }), SandboxError, /"sudo": true/);
      await fails(call(files, { user: "bob" }), InvalidArgumentError, /no user "bob"/);
    }
    const sandbox = await underPolicy("sudo", { sudo: true });
    for (const call of Object.values(EVERY_CALL)) await call(sandbox.files, { user: "root" });
    await sandbox.files.write("/etc/motto", "text", { user: "root" });
    assert.equal((await sandbox.files.getInfo("/etc/motto")).owner, "root");
    const url = await sandbox.downloadUrl("/etc/shadow", { user: "root" });
    assert.match(await (await fetch(url)).text(), /^root:/);
    const headers = { Authorization: `Basic ${btoa("root:")}` };
    assert.equal((await fetch(await sandbox.downloadUrl("/etc/shadow"), { headers })).status, 403);
  },
);

function altered(url, name, value) {
  const copy = new URL(url);
  if (value === undefined) copy.searchParams.delete(name);
  else copy.searchParams.set(name, value);
  return copy;
}

function post(url, name, text) {
  const body = new FormData();
  body.append("file", new Blob([text]), name);
  return fetch(url, { method: "POST", body });
}

supported("sandbox.downloadUrl", "reads that file alone, and never as a page", async () => {
  const [sandbox, other] = [await shared(), await create()];
  for (const name of ["page.html", ...NAMES]) {
    await sandbox.files.write(name, "<script>mine</script>");
    const response = await fetch(await sandbox.downloadUrl(name));
    assert.equal(await response.text(), "<script>mine</script>");
    assert.equal(response.headers.get("content-type"), "application/octet-stream");
    assert.match(response.headers.get("content-disposition"), /^attachment/);
    assert.match(response.headers.get("content-security-policy"), /^sandbox/);
  }
  assert.equal((await fetch(await other.downloadUrl("page.html"))).status, 404);
  const url = await sandbox.downloadUrl("page.html");
  for (const change of [["path", "/etc/passwd"], ["username", "root"], ["signature"]])
    assert.equal((await fetch(altered(url, ...change))).status, 401);
  assert.equal((await post(url, "page.html", "theirs")).status, 401);
  await duringTakeover(sandbox, async () => assert.equal((await fetch(url)).status, 423));
});

supported("sandbox.uploadUrl", "writes that file alone", async () => {
  const sandbox = await shared();
  const url = await sandbox.uploadUrl("signed/file");
  assert.equal((await post(url, "/tmp/elsewhere", "sent")).status, 200);
  assert.equal((await fetch(url)).status, 401);
  assert.equal((await post(altered(url, "path"), "other", "")).status, 401);

  const anyName = await sandbox.uploadUrl();
  assert.equal((await post(anyName, "named", "too")).status, 200);
  assert.equal((await post(anyName, "/tmp/elsewhere", "")).status, 400);
  assert.equal(await run(sandbox, "[ ! -e /tmp/elsewhere ] && cat signed/file named"), "senttoo");
});

supported(
  [
    "sandbox.downloadUrl({ useSignatureExpiration })",
    "sandbox.uploadUrl({ useSignatureExpiration })",
  ],
  "ends with its time, its key or its sandbox",
  async () => {
    const sandbox = await create();
    const status = async (url) => (await fetch(await url)).status;
    const lasting = (useSignatureExpiration, box = sandbox) =>
      box.downloadUrl("/etc/passwd", { useSignatureExpiration });
    assert.equal(await status(lasting(600)), 200);
    assert.equal(await status(lasting(-2)), 401);
    assert.equal(await status(altered(await lasting(-2), "signature_expiration")), 401);
    assert.equal(await status(altered(await lasting(-2), "signature_expiration", 2 ** 32)), 401);
    const late = await sandbox.uploadUrl("late", { useSignatureExpiration: -2 });
    assert.match(await (await post(late, "late", "")).text(), /expired/);

    const { id, key } = await ask("mint", "agent", { subject: "e2b-program" });
    const theirs = await lasting(600, await Sandbox.connect(sandbox.sandboxId, { apiKey: key }));
    assert.equal(await status(theirs), 200);
    await ask("api", "admin", "DELETE", `/v1/tokens/${id}`);
    assert.equal(await status(theirs), 401);
    await sandbox.kill();
    assert.equal(await status(lasting(600)), 401);
  },
);
