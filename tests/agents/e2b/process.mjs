// Commands and terminals.
import { createHash, randomBytes } from "node:crypto";
import {
  after, ask, assert, create, differs, duringTakeover, e2b, fails, sessionId, shared, supported, until,
} from "./harness.mjs";

const NEWEST = { newest: true };
const bytes = (text) => new TextEncoder().encode(text);
const sha256 = (data) => createHash("sha256").update(data).digest("hex");
const output = async (sandbox, line, options) => (await sandbox.commands.run(line, options)).stdout;
const runs = async (sandbox, line) => (await output(sandbox, "ps -eo args=")).split("\n").includes(line);

async function start(sandbox, line, options) {
  const handle = await sandbox.commands.run(line, { background: true, ...options });
  after(() => handle.kill());
  return handle;
}

async function underPolicy(name, policy) {
  return create({ apiKey: await ask("key_for_policy", name, policy) });
}

// A terminal's output as `text`, with the `onData` that gathers it.
function screen() {
  const decoder = new TextDecoder();
  const seen = {
    text: "",
    onData: (data) => void (seen.text += decoder.decode(data, { stream: true })),
    shows: (text) => until(() => seen.text.includes(text)),
  };
  return seen;
}

async function terminal(sandbox, options) {
  const seen = screen();
  const handle = await sandbox.pty.create({ cols: 100, rows: 30, onData: seen.onData, ...options });
  after(() => handle.kill());
  return { seen, handle, type: (keys) => sandbox.pty.sendInput(handle.pid, bytes(keys)) };
}

// A call of process.Process as the wire has it, for what the JavaScript SDK never sends.
async function call(sandbox, method, message) {
  const streams = ["Start", "Connect"].includes(method);
  const json = Buffer.from(JSON.stringify(message));
  const head = Buffer.alloc(5);
  head.writeUInt32BE(json.length, 1);
  const response = await fetch(`${process.env.E2B_SANDBOX_URL}/process.Process/${method}`, {
    method: "POST",
    headers: {
      "Content-Type": streams ? "application/connect+json" : "application/json",
      "Connect-Protocol-Version": "1",
      "E2b-Sandbox-Id": sandbox.sandboxId,
      "X-Access-Token": sandbox.envdAccessToken,
    },
    body: streams ? Buffer.concat([head, json]) : json,
  });
  if (!streams) return response.json();
  const frames = [];
  for (let rest = Buffer.from(await response.arrayBuffer()); rest.length; ) {
    const end = 5 + rest.readUInt32BE(1);
    frames.push(JSON.parse(rest.subarray(5, end)));
    rest = rest.subarray(end);
  }
  return frames;
}

supported(["commands.run", "CommandHandle.wait"], "gives output and exit codes", async () => {
  const sandbox = await shared();
  const result = await sandbox.commands.run("echo out; echo err >&2; cat");
  assert.deepEqual([result.exitCode, result.stdout, result.stderr], [0, "out\n", "err\n"]);
  const failed = await fails(() => sandbox.commands.run("echo so far; exit 137"), e2b.CommandExitError, /^exit status 137$/);
  assert.deepEqual([failed.exitCode, failed.stdout], [137, "so far\n"]);
  const killed = await fails(() => sandbox.commands.run("kill $$"), e2b.CommandExitError, /^signal: terminated$/);
  assert.equal(killed.exitCode, -1);
});

supported(["commands.run({ cwd })", "commands.run({ envs })"], "keeps the session's settings", async () => {
  const sandbox = await shared();
  const line = 'echo "$PWD $USER $NOTE $PATH $https_proxy $SSL_CERT_FILE"';
  const own = await ask("api", "admin", "POST", `/v1/sessions/${sessionId(sandbox)}/exec`, { command: line, cwd: "/tmp", env: { NOTE: "a=b 日本" } });
  assert.match(own.stdout, /^\/tmp user a=b 日本 \S+\/sbin\S+ http:/);
  assert.equal(await output(sandbox, line, { cwd: "/tmp", envs: { NOTE: "a=b 日本" } }), own.stdout);
  assert.equal(await output(sandbox, "pwd", { cwd: "~/Uploads" }), "/home/user/Uploads\n");
  await fails(() => sandbox.commands.run("true", { cwd: "/none" }), e2b.InvalidArgumentError, /cannot enter \/none/);
});

differs(["commands.run({ user })", "pty.create({ user })"], "The users are `user` and, if the policy has `sudo`, `root`.", async () => {
  const plain = await shared();
  assert.equal(await output(plain, "id -un", { user: "user" }), "user\n");
  await fails(() => plain.commands.run("true", { user: "root" }), e2b.SandboxError, /"sudo": true/);
  await fails(() => terminal(plain, { user: "root" }), e2b.SandboxError, /"sudo": true/);
  await assert.rejects(plain.commands.run("true", { user: "browser" }), /browser/);
  const sandbox = await underPolicy("with-sudo", { sudo: true });
  assert.equal(await output(sandbox, "id -un; pwd", { user: "root" }), "root\n/root\n");
  const { seen, type } = await terminal(sandbox, { user: "root" });
  await type("echo uid $UID\n");
  await seen.shows("uid 0");
});

supported(["commands.run({ onStdout })", "commands.run({ onStderr })", "commands.run({ stdin })", "CommandHandle.sendStdin", "CommandHandle.closeStdin"], "streams both ways", async () => {
  const heard = [];
  const handle = await start(await shared(), 'while read -r line; do echo "$line"; echo "$line!" >&2; done', {
    stdin: true,
    onStdout: (text) => void heard.push(text),
    onStderr: (text) => void heard.push(text),
  });
  await handle.sendStdin("grüß\n");
  await until(() => heard.includes("grüß\n") && heard.includes("grüß!\n"));
  await handle.closeStdin();
  assert.equal((await handle.wait()).stdout, "grüß\n");
});

supported(["commands.sendStdin", "commands.closeStdin"], "takes any bytes", async () => {
  const sandbox = await shared();
  const handle = await start(sandbox, "sha256sum", { stdin: true });
  const pieces = [randomBytes(700_000), Buffer.alloc(0), Buffer.alloc(700_000, 1), Buffer.from("end")];
  for (const piece of pieces) await sandbox.commands.sendStdin(handle.pid, piece);
  await fails(() => sandbox.commands.sendStdin(handle.pid, randomBytes(2e6)), e2b.InvalidArgumentError, /call_bytes/);
  await sandbox.commands.closeStdin(handle.pid);
  assert.equal((await handle.wait()).stdout, `${sha256(Buffer.concat(pieces))}  -\n`);
  await fails(() => sandbox.commands.sendStdin(handle.pid, "x"), e2b.NotFoundError, /no running command/);
  const closed = await start(sandbox, "sleep 600");
  await fails(() => sandbox.commands.sendStdin(closed.pid, "x"), e2b.InvalidArgumentError, /standard input is closed/);
});

supported(["commands.streamInput", "CommandInputHandle.send", "CommandInputHandle.close"], "keeps the order", async () => {
  const sandbox = await shared();
  const handle = await start(sandbox, "sha256sum", { stdin: true });
  const input = sandbox.commands.streamInput(handle.pid);
  const pieces = Array.from({ length: 60 }, (_, i) => new Uint8Array(randomBytes(i % 10 ? i : 500_000)));
  for (const piece of pieces) await input.send(piece);
  await input.close();
  await handle.closeStdin();
  assert.equal((await handle.wait()).stdout, `${sha256(Buffer.concat(pieces))}  -\n`);
  await fails(() => sandbox.commands.streamInput(handle.pid).close(), e2b.NotFoundError, /no running command/);
}, NEWEST);

supported(["commands.run({ background })", "commands.list", "commands.kill", "CommandHandle.kill"], "lists what runs by its real pid", async () => {
  const sandbox = await shared();
  const line = "echo $$; sleep 921 | cat";
  const handle = await start(sandbox, line, { cwd: "/tmp", envs: { A: "1" } });
  await until(() => handle.stdout === `${handle.pid}\n`);
  assert.deepEqual(await sandbox.commands.list(), [
    { pid: handle.pid, cmd: "/bin/bash", args: ["-l", "-c", line], envs: { A: "1" }, cwd: "/tmp" },
  ]);
  await until(() => runs(sandbox, "sleep 921"));
  assert.equal(await sandbox.commands.kill(handle.pid), true);
  assert.deepEqual(await sandbox.commands.list(), []);
  await fails(() => handle.wait(), e2b.CommandExitError, /^signal: killed$/);
  await until(async () => !(await runs(sandbox, "sleep 921")));
  assert.deepEqual([await handle.kill(), await sandbox.commands.kill(1)], [false, false]);
});

supported("commands.run({ timeoutMs })", "kills the command, and not a daemon that it started", async () => {
  const sandbox = await shared();
  await fails(() => sandbox.commands.run("setsid sleep 931 & sleep 932; true", { timeoutMs: 1500 }), e2b.TimeoutError, /timeoutMs/);
  await until(async () => !(await runs(sandbox, "sleep 932")));
  assert.equal(await output(sandbox, "nohup sleep 933 & echo left", { timeoutMs: 0 }), "left\n");
  await until(async () => (await runs(sandbox, "sleep 931")) && runs(sandbox, "sleep 933"));
});

supported(["commands.connect", "CommandHandle.disconnect"], "outlives its client and the server, and has several followers", async () => {
  const sandbox = await shared();
  const first = await start(sandbox, "cat", { stdin: true, timeoutMs: 0 });
  await first.disconnect();
  await ask("restart");
  await until(() => sandbox.isRunning().catch(() => false));
  await sandbox.commands.sendStdin(first.pid, "missed\n");
  const second = await sandbox.commands.connect(first.pid);
  await until(() => second.stdout === "missed\n");
  const impatient = await sandbox.commands.connect(first.pid, { timeoutMs: 1000 });
  await fails(() => impatient.wait(), e2b.TimeoutError, /timeoutMs/);
  const third = await sandbox.commands.connect(first.pid);
  await sandbox.commands.sendStdin(first.pid, "both\n");
  await sandbox.commands.closeStdin(first.pid);
  assert.deepEqual([(await second.wait()).stdout, (await third.wait()).stdout], ["missed\nboth\n", "both\n"]);
  await fails(() => sandbox.commands.connect(first.pid), e2b.NotFoundError, /no running command/);
});

supported("commands.run({ retainOutput })", "holds a command to a slow reader's pace, and drops nothing", async () => {
  const sandbox = await shared();
  const hash = createHash("sha256");
  const { promise: reading, resolve: read } = Promise.withResolvers();
  const line = "yes 'grüß 日本' | head -n 15000000"; // 210 MB
  const handle = await start(sandbox, `exec cat <(${line})`, {
    retainOutput: false,
    timeoutMs: 0,
    onStdout: async (text) => void (await reading, hash.update(text)),
  });
  let written;
  await until(async () => written === (written = await ask("bytes_written", sessionId(sandbox), handle.pid)) && written > 1e5);
  assert.ok(written < 32e6, `${written} bytes are queued`);
  read();
  assert.equal((await handle.wait()).stdout, undefined);
  assert.equal(`${hash.digest("hex")}  -\n`, await output(sandbox, `${line} | sha256sum`));
}, NEWEST);

supported("commands.run", "runs many at once and many in a row", async () => {
  const sandbox = await shared();
  const own = `/v1/sessions/${sessionId(sandbox)}`;
  const { process: unread } = await ask("api", "admin", "POST", `${own}/exec`, { command: "echo unread", background: true });
  const handles = await Promise.all(Array.from({ length: 100 }, () => sandbox.commands.run("cat", { background: true, stdin: true })));
  for (const handle of handles) await sandbox.commands.sendStdin(handle.pid, `${handle.pid}`);
  for (const handle of handles) await sandbox.commands.closeStdin(handle.pid);
  for (const handle of handles) assert.equal((await handle.wait()).stdout, `${handle.pid}`);
  for (let i = 0; i < 1000; i++) assert.equal(await output(sandbox, `echo ${i}`), `${i}\n`);
  const kept = await ask("api", "admin", "POST", `${own}/process`, { process: unread, action: "output" });
  assert.equal(kept.stdout, "unread\n");
}, NEWEST);

supported("commands.run", "has tags, SIGTERM and binary output on the wire", async () => {
  const sandbox = await shared();
  const script = "trap 'printf \"\\0\\377\"; exit 3' TERM; sleep 941 & wait";
  const started = call(sandbox, "Start", { process: { cmd: "bash", args: ["-c", script] }, tag: "named" });
  await until(() => runs(sandbox, "sleep 941"));
  assert.equal((await sandbox.commands.list())[0].tag, "named");
  assert.deepEqual(await call(sandbox, "SendSignal", { process: { tag: "named" }, signal: 15 }), {});
  assert.deepEqual((await started).slice(1), [
    { event: { data: { stdout: "AP8=" } } },
    { event: { end: { exitCode: 3, exited: true, status: "exit status 3", error: "exit status 3" } } },
    {},
  ]);
  assert.ok(await runs(sandbox, "sleep 941"));
  for (const [method, message] of [
    ["Start", {}],
    ["Start", { process: { cmd: "nonesuch" } }],
    ["Start", { process: { cmd: "true", args: [1] } }],
    ["Connect", { process: { pid: 1, tag: "both" } }],
    ["SendSignal", { process: { pid: 1 } }],
    ["SendInput", { process: { pid: 1 }, input: {} }],
  ]) {
    const answer = await call(sandbox, method, message);
    assert.equal((answer[0]?.error ?? answer).code, "invalid_argument", JSON.stringify(answer));
  }
}, NEWEST);

supported("commands.run", "is frozen or refused in a takeover, and the replay names its caller", async () => {
  const sandbox = await create();
  const handle = await start(sandbox, "exec cat", { stdin: true });
  await duringTakeover(sandbox, async () => {
    await fails(() => sandbox.commands.run("touch refused"), e2b.SandboxError, /human_in_control/);
    await fails(() => sandbox.commands.sendStdin(handle.pid, "refused"), e2b.SandboxError, /human_in_control/);
    const command = `ls refused; ps -o state= ${handle.pid}`;
    const seen = await ask("api", "operator", "POST", `/v1/sessions/${sessionId(sandbox)}/exec`, { command });
    assert.equal(seen.stdout, "T\n");
  });
  await sandbox.commands.sendStdin(handle.pid, "afterwards");
  await sandbox.commands.closeStdin(handle.pid);
  assert.equal((await handle.wait()).stdout, "afterwards");

  const events = (await ask("events", sessionId(sandbox))).filter((event) => event.actor?.subject === "e2b-program");
  const has = (test) => assert.ok(events.some(({ data }) => test(data)), `${test}`);
  has((data) => data.params?.argv?.[3] === "touch refused" && data.performed === "no");
  has((data) => data.params?.argv?.[3] === "exec cat");
  has((data) => data.params?.text === "afterwards");
  has((data) => data.result?.stdout === "afterwards");
});

supported("commands.run", "obeys the policy's shell and confirm", async () => {
  const closed = await underPolicy("no-shell", { shell: false });
  await fails(() => closed.commands.run("true"), e2b.SandboxError, /"shell": false/);
  await fails(() => terminal(closed), e2b.SandboxError, /"shell": false/);

  const sandbox = await underPolicy("confirming", { confirm: ["exec"] });
  const decided = async (action, decision) => (await Promise.all([action, ask("decide", sessionId(sandbox), decision)]))[0];
  const handle = await decided(sandbox.commands.run("bash", { background: true, stdin: true }), "allow");
  await decided(fails(() => sandbox.commands.sendStdin(handle.pid, "echo denied\n"), e2b.SandboxError, /policy_denied/), "deny");
  await decided(sandbox.commands.sendStdin(handle.pid, "echo allowed; exit\n"), "allow");
  assert.equal((await handle.wait()).stdout, "allowed\n");
});

supported("commands.connect", "finds a command again after a pause", async () => {
  const sandbox = await create();
  const first = await sandbox.commands.run("cat", { background: true, stdin: true });
  await sandbox.commands.sendStdin(first.pid, "before\n");
  await until(() => first.stdout);
  await sandbox.pause();
  await assert.rejects(sandbox.commands.sendStdin(first.pid, "refused\n"), /paused/);
  const resumed = await e2b.Sandbox.connect(sandbox.sandboxId);
  const second = await resumed.commands.connect(first.pid);
  await resumed.commands.sendStdin(first.pid, "after\n");
  await resumed.commands.closeStdin(first.pid);
  assert.deepEqual([(await first.wait()).stdout, (await second.wait()).stdout], ["before\nafter\n", "after\n"]);
});

supported("CommandHandle.wait", "fails when the sandbox is killed", async () => {
  const sandbox = await create();
  const handle = await sandbox.commands.run("echo serving; sleep 600", { background: true });
  await until(() => handle.stdout);
  await sandbox.kill();
  await assert.rejects(handle.wait(), (error) => error instanceof e2b.SandboxError && !(error instanceof e2b.CommandExitError));
  const results = await ask("events", sessionId(sandbox), "result");
  assert.ok(results.some(({ data }) => data.result?.stdout === "serving\n"));
});

supported(["pty.create", "pty.sendInput", "pty.resize"], "is a login shell of that size", async () => {
  const sandbox = await shared();
  const { seen, handle, type } = await terminal(sandbox, { cwd: "/tmp", envs: { NOTE: "日本" } });
  await type("echo $(stty size) $PWD $NOTE $TERM\n");
  await seen.shows("30 100 /tmp 日本 xterm-256color");
  await sandbox.pty.resize(handle.pid, { cols: 61, rows: 17 });
  await type("stty size; sleep 951\n");
  await seen.shows("17 61");
  await until(() => runs(sandbox, "sleep 951"));
  await type("\x03");
  await until(async () => !(await runs(sandbox, "sleep 951")));
  await type("exit 0\n");
  assert.equal((await handle.wait()).exitCode, 0);
  const recorded = await ask("events", sessionId(sandbox), "pty.output");
  assert.match(recorded.map(({ data }) => data.text).join(""), /17 61/);
});

supported(["pty.connect", "pty.kill"], "attaches again", async () => {
  const sandbox = await shared();
  const { handle, type } = await terminal(sandbox);
  await type("note=kept\n");
  await handle.disconnect();
  const seen = screen();
  const again = await sandbox.pty.connect(handle.pid, { onData: seen.onData });
  await type("echo $note $$\n");
  await seen.shows(`kept ${handle.pid}`);
  assert.deepEqual([await sandbox.pty.kill(handle.pid), await sandbox.pty.kill(handle.pid)], [true, false]);
  await fails(() => again.wait(), e2b.CommandExitError, /^signal: killed$/);
});

supported("pty.streamInput", "delivers keys while it is open", async () => {
  const sandbox = await shared();
  const { seen, handle } = await terminal(sandbox);
  const input = sandbox.pty.streamInput(handle.pid);
  for (const key of "echo $((6 * 7))x\n") await input.send(key);
  await seen.shows("42x");
  await input.close();
}, NEWEST);
