// @e2b/code-interpreter. tests/apps/test_run_code.py has more on the kernels themselves.
import { Sandbox } from "@e2b/code-interpreter";
import { NotFoundError, SandboxError, TimeoutError } from "e2b";

import {
  after,
  ask,
  assert,
  differs,
  duringTakeover,
  fails,
  refused,
  sessionId,
  shared,
  supported,
  until,
} from "./harness.mjs";

const RUN = "interpreter.runCode";

const make = () => Sandbox.create({ timeoutMs: 1_800_000, envs: { FROM: "sandbox" } });
const workbench = () => shared(make);

async function own(...args) {
  const sandbox = await Sandbox.create(...args);
  after(() => sandbox.kill());
  return sandbox;
}

const under = async (name, policy) => own({ apiKey: await ask("key_for_policy", name, policy) });

async function textOf(sandbox, code, options) {
  const execution = await sandbox.runCode(code, options);
  assert.equal(execution.error, undefined);
  return execution.text;
}

// Resolves once the cell has printed something, to {finished}.
function begin(sandbox, code, options) {
  return new Promise((resolve, reject) => {
    const finished = sandbox.runCode(code, { ...options, onStdout: () => resolve({ finished }) });
    finished.then(reject, reject);
  });
}

const waitFor = (file) =>
  `import os, time\nwhile not os.path.exists("${file}"): time.sleep(0.05)\n`;

supported(RUN, "keeps state, also for another connection", async () => {
  const sandbox = await workbench();
  const first = await sandbox.runCode(
    "x = 20; print('out'); import sys; print('err', file=sys.stderr)",
  );
  assert.deepEqual([first.logs, first.results], [{ stdout: ["out\n"], stderr: ["err\n"] }, []]);
  const again = await Sandbox.connect(sandbox.sandboxId, { timeoutMs: 1_800_000 });
  const second = await again.runCode("x * 2 + 2");
  assert.deepEqual([second.text, second.executionCount], ["42", first.executionCount + 1]);
});

supported(`${RUN}({ onStdout, onStderr, onResult, onError })`, "stream", async () => {
  const sandbox = await workbench();
  const seen = [];
  await sandbox.runCode(
    `print("no line end", end="")\n${waitFor("go")}!echo warning >&2\ndisplay(1)\nint("x")`,
    {
      onStdout: async ({ line, timestamp }) => {
        seen.push(line, Math.abs(timestamp / 1e6 - Date.now()) < 60_000);
        await sandbox.runCode("touch go", { language: "bash" });
      },
      onStderr: ({ line }) => seen.push(line),
      onResult: ({ text, isMainResult }) => seen.push(text, isMainResult),
      onError: ({ name, traceback }) => seen.push(name, traceback.includes('int("x")')),
    },
  );
  assert.deepEqual(seen, ["no line end", true, "warning\n", "1", false, "ValueError", true]);
});

supported(RUN, "gives results in their formats, and charts", async () => {
  const { results } = await (
    await workbench()
  ).runCode(`
    import pandas, matplotlib.pyplot as plt
    from IPython.display import SVG
    frame = pandas.DataFrame({"sales": [3, 1]}, ["north", "south"])
    frame.plot.bar(title="Sales"); plt.show()
    display({"a": [1]}, SVG('<svg xmlns="http://www.w3.org/2000/svg"/>'))
    frame`);
  assert.deepEqual(
    results.map((result) => [
      ...result.formats().filter((name) => !(name in result.extra)),
      result.isMainResult,
    ]),
    [
      ["png", false],
      ["json", false],
      ["svg", false],
      ["html", "data", true],
    ],
  );
  const [{ png, chart }, { json }, , { data }] = results;
  assert.equal(Buffer.from(png, "base64").toString("latin1", 1, 4), "PNG");
  assert.deepEqual([chart.type, chart.title], ["bar", "Sales"]);
  assert.deepEqual(chart.elements[1], { label: "south", group: "sales", value: 1 });
  assert.deepEqual([json, data], [{ a: [1] }, { sales: [3, 1] }]);
});

supported(RUN, "takes long code, and gives long output to a slow reader", async () => {
  const sandbox = await workbench();
  const { logs, text } = await sandbox.runCode(
    `text = "${"é".repeat(200_000)}"\nfor _ in range(50): print(text)\ntext * 20`,
    { onStdout: () => new Promise((resolve) => setTimeout(resolve, 10)) },
  );
  assert.ok(logs.stdout.join("") === `${"é".repeat(200_000)}\n`.repeat(50));
  assert.ok(text === "é".repeat(4_000_000));
});

supported(`${RUN}({ envs })`, "are for one cell, over the sandbox's", async () => {
  const sandbox = await workbench();
  const code = "import os; os.environ['FROM']";
  assert.equal(await textOf(sandbox, code, { envs: { FROM: "call" } }), "call");
  assert.equal(await textOf(sandbox, code), "sandbox");
});

supported(
  `${RUN}({ timeoutMs })`,
  "interrupts even the first cell, and keeps the kernel",
  async () => {
    const sandbox = await own();
    const code = "import time\ntry: time.sleep(600)\nexcept KeyboardInterrupt: how = 'interrupted'";
    await fails(sandbox.runCode(code, { timeoutMs: 2000 }), TimeoutError, /Execution timed out/);
    assert.equal(await textOf(sandbox, "how"), "interrupted");
  },
);

supported(`${RUN}({ language })`, "has JavaScript, TypeScript and bash", async () => {
  const sandbox = await workbench();
  await sandbox.runCode("const n = await Promise.resolve(6)", { language: "js" });
  assert.equal(await textOf(sandbox, "n * 7", { language: "javascript" }), "42");
  assert.equal(await textOf(sandbox, "const s: string = 'a'; s + s", { language: "ts" }), "aa");
  const { logs } = await sandbox.runCode("echo $FROM", { language: "bash" });
  assert.deepEqual(logs.stdout, ["sandbox\n"]);
});

refused(
  [`${RUN}({ language: "r" })`, `${RUN}({ language: "java" })`],
  "The kernels are Python, JavaScript, TypeScript and bash. Run other languages as commands.",
  async () => {
    const sandbox = await workbench();
    await fails(
      sandbox.runCode("1", { language: "r" }),
      SandboxError,
      /: the workbench has no kernel/,
    );
    await fails(sandbox.createCodeContext({ language: "java" }), SandboxError, /only for python/);
  },
);

differs(
  RUN,
  "It needs the image [`workbench`](workbench.md#running-code), which has fewer Python packages than E2B's.",
  async () => {
    const sandbox = await own("base");
    await fails(sandbox.runCode("1"), SandboxError, /deskbox image build --name workbench`$/);
    await fails(sandbox.listCodeContexts(), SandboxError, /the template `workbench`/);
  },
);

supported(
  [
    "interpreter.createCodeContext",
    "interpreter.listCodeContexts",
    "interpreter.restartCodeContext",
    "interpreter.removeCodeContext",
    `${RUN}({ context })`,
  ],
  "keep state apart",
  async () => {
    const sandbox = await workbench();
    const context = await sandbox.createCodeContext({ cwd: "/tmp/-a b" });
    assert.deepEqual(context, { id: context.id, language: "python", cwd: "/tmp/-a b" });
    assert.deepEqual((await sandbox.listCodeContexts()).at(-1), context);
    assert.equal(await textOf(sandbox, "import os; y = os.getcwd(); y", { context }), context.cwd);
    assert.equal((await sandbox.runCode("y")).error.name, "NameError");

    await sandbox.restartCodeContext(context);
    assert.equal((await sandbox.runCode("y", { context })).error.name, "NameError");
    const pid = await textOf(sandbox, "import os; os.getpid()", { context });
    await sandbox.removeCodeContext(context.id);
    await until(
      async () => (await textOf(sandbox, `import os; os.path.exists("/proc/${pid}")`)) === "False",
    );
    assert.ok((await sandbox.listCodeContexts()).every(({ id }) => id !== context.id));
    await fails(sandbox.runCode("1", { context }), NotFoundError, /^there is no context/);
    await fails(sandbox.restartCodeContext(context), NotFoundError, /^there is no context/);
    await fails(sandbox.removeCodeContext("--list"), NotFoundError, /^there is no context/);
  },
);

supported(RUN, "needs the access token, and a well-formed body", async () => {
  const sandbox = await workbench();
  const post = async (path, headers, body) => {
    const options = { method: "POST", headers, body: JSON.stringify(body) };
    return (await fetch(`${process.env.E2B_SANDBOX_URL}/${path}`, options)).status;
  };
  const traffic = sandbox.trafficAccessToken;
  assert.equal(await post("execute", { "E2B-Traffic-Access-Token": traffic }, { code: "1" }), 401);
  assert.equal(await post("execute", { "X-Access-Token": traffic }, { code: "1" }), 401);
  assert.equal(await post("contexts", { "E2b-Sandbox-Id": sandbox.sandboxId }, {}), 401);
  const access = { "X-Access-Token": sandbox.envdAccessToken };
  for (const body of [{}, { code: 1 }, { code: "", env_vars: { "A=": "" } }]) {
    assert.equal(await post("execute", access, body), 400);
  }
  // As the Python SDK sends it.
  const nulls = { code: "", context_id: null, language: null, env_vars: null };
  assert.equal(await post("execute", access, nulls), 200);
});

supported(RUN, "is in the replay, with secrets masked", async () => {
  const sandbox = await under("cell-secret", { secrets: ["cell"] });
  const secret = await ask("secret");
  await sandbox.files.write("secret", secret);
  const code =
    "import os; s = open('secret').read(); print(os.environ['DESKBOX_SECRET_CELL'], s); s";
  const { logs, text } = await sandbox.runCode(code);
  assert.match(logs.stdout.join(""), /^DESKBOX_SECRET_CELL \*+\n$/);
  assert.match(text, /^\*+$/);

  const resultOf = async (stdin) => {
    const events = await ask("events", sessionId(sandbox));
    assert.ok(!JSON.stringify(events).includes(secret.slice(-16)));
    const call = events.find(({ data }) => data.params?.stdin === stdin);
    assert.equal(call.actor.role, "agent");
    return events.find(({ type, data }) => type === "result" && data.call === call.seq)?.data;
  };
  assert.match((await resultOf(code)).result.stdout, /_CELL \*+/);

  const endless = `print("seen", s)\n${waitFor("never")}`;
  await fails(sandbox.runCode(endless, { timeoutMs: 2000 }), TimeoutError, /timed out/);
  const { error, result } = await until(() => resultOf(endless));
  assert.equal(error.code, "cancelled");
  assert.match(result.stdout, /seen \*+/);
});

supported(RUN, "is under the policy", async () => {
  const closed = await under("no-shell", { shell: false });
  await fails(closed.runCode("1"), SandboxError, /policy_denied: .*"shell": false/);
  await fails(closed.createCodeContext(), SandboxError, /policy_denied/);

  const sandbox = await under("confirming", {
    confirm: ["exec"],
    egress: { rules: [{ action: "allow", host: "open.test" }] },
  });
  const decided = async (code, decision) => {
    const execution = sandbox.runCode(code);
    execution.catch(() => {});
    const approval = await until(async () => {
      const path = `/v1/approvals?state=pending&session=${sessionId(sandbox)}`;
      return (await ask("api", "operator", "GET", path)).items[0];
    });
    assert.equal(approval.params.stdin, code);
    await ask("api", "operator", "POST", `/v1/approvals/${approval.id}`, { decision });
    return execution;
  };
  await fails(decided("open('denied', 'w')", "deny"), SandboxError, /policy_denied/);
  const urls = [
    await ask("site", "open.test", { "/": "" }),
    await ask("site", "shut.test", { "/": "" }),
  ];
  const { text } = await decided(
    `import os, requests\nos.path.exists('denied'), [requests.get(url).status_code for url in ${JSON.stringify(urls)}]`,
    "allow",
  );
  assert.equal(text, "(False, [200, 403])");
});

supported(RUN, "is refused by a takeover, which freezes a running cell", async () => {
  const sandbox = await workbench();
  const pid = await textOf(sandbox, "import os; os.getpid()");
  const { finished } = await begin(sandbox, `print(1)\n${waitFor("handed")}"went on"`);
  await duringTakeover(sandbox, async () => {
    await fails(sandbox.runCode("1"), SandboxError, /human_in_control/);
    await fails(sandbox.restartCodeContext("python"), SandboxError, /human_in_control/);
    const command = `touch handed; ps -o state= ${pid}`;
    const path = `/v1/sessions/${sessionId(sandbox)}/exec`;
    assert.equal((await ask("api", "operator", "POST", path, { command })).stdout, "T\n");
  });
  assert.equal((await finished).text, "went on");
});

supported(RUN, "keeps state over a pause, and says when the sandbox is gone", async () => {
  const sandbox = await own();
  await sandbox.runCode("kept = 7");
  const running = await begin(sandbox, `print(1)\n${waitFor("resumed")}kept`);
  await sandbox.pause();
  await fails(sandbox.runCode("1"), TimeoutError, /paused/);
  await sandbox.connect();
  await sandbox.files.write("resumed", "");
  assert.equal((await running.finished).text, "7");

  const { finished } = await begin(sandbox, `print(1)\n${waitFor("never")}`);
  await Promise.all([fails(finished, TimeoutError, /sandbox was killed/), sandbox.kill()]);
  await fails(sandbox.runCode("1"), TimeoutError, /not found/);
});

supported(RUN, "keeps a quiet cell's answer open, until its key is revoked", async () => {
  const sandbox = await workbench();
  const { id, key } = await ask("mint", "agent", { subject: "e2b-program" });
  const other = await Sandbox.connect(sandbox.sandboxId, { apiKey: key, timeoutMs: 1_800_000 });
  const answer = await fetch(`${process.env.E2B_SANDBOX_URL}/execute`, {
    method: "POST",
    headers: { "X-Access-Token": other.envdAccessToken },
    body: JSON.stringify({ code: waitFor("never") }),
  });
  let text = "";
  for await (const piece of answer.body) {
    text += Buffer.from(piece);
    if (text.endsWith('"keepalive"}\n')) await ask("api", "admin", "DELETE", `/v1/tokens/${id}`);
  }
  assert.equal(JSON.parse(text.trim().split("\n").at(-1)).name, "UnexpectedEndOfExecution");
  assert.equal(await textOf(sandbox, "1 + 1"), "2");
});
