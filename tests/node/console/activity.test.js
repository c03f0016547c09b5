// Events as lines of activity: `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Activity } from "../../../web/novnc/lib/activity.js";

const SYSTEM = { kind: "system" };
const ADA = { kind: "operator", subject: "ada" };

/** Each event is [type, data, actor]. */
function linesOf(...events) {
  const activity = new Activity();
  return events.flatMap(
    ([type, data, actor = null], index) =>
      activity.add({ seq: index + 1, time: "", type, data, actor }).line ?? [],
  );
}

const textsOf = (...events) => linesOf(...events).map(({ text }) => text);
const call = (method, params = {}) => ["call", { method, params }];
const result = (method, more = {}, seq = 1) => ["result", { call: seq, method, ...more }];
const failure = (method, code, performed) => result(method, { error: { code, performed } });

const KILL = { process: "p", action: "kill" };
/** @type {[string, object, string, string][]} */
const CALLS = [
  ["click", { x: 3, y: 4 }, "click at 3, 4", "Clicked at 3, 4"],
  ["click", { count: 2 }, "double-click", "Double-clicked"],
  ["move", {}, "move the pointer", "Moved the pointer"],
  ["mouse_down", {}, "hold the left button", "Held the left button"],
  ["key_up", { keys: "a" }, "let go of a", "Let go of a"],
  ["key", {}, "press a key", "Pressed a key"],
  ["drag", {}, "drag", "Dragged"],
  ["scroll", {}, "scroll", "Scrolled"],
  ["type", { text: "hi" }, "type “hi”", "Typed “hi”"],
  ["wait", {}, "wait", "Waited"],
  ["navigate", {}, "go to a page", "Went to a page"],
  ["navigate", { history: "reload" }, "reload the page", "Reloaded the page"],
  ["exec", { command: "ls" }, "run a command", "Ran a command"],
  ["process", KILL, "kill a background command", "Killed a background command"],
  ["process", { ...KILL, signal: "HUP" }, "send HUP to a", "Sent HUP to a background command"],
  ["process", { process: "p" }, "check on a", "Checked on a background command"],
  [
    "process",
    { tag: "t", action: "input", text: "y" },
    "send input to a",
    "Sent input to a background command",
  ],
  ["process", { pid: 7, action: "follow" }, "follow a", "Followed a background command"],
  ["process", {}, "call process", "Called process"],
  ["file_get", {}, "read a file", "Read a file"],
  ["file_put", { path: "big.bin" }, "write big.bin", "Wrote big.bin"],
  ["file_delete", {}, "delete a file", "Deleted a file"],
  ["clipboard_set", {}, "set the clipboard", "Set the clipboard"],
  ["windows", {}, "list the windows", "Listed the windows"],
  ["save_volumes", {}, "save the volumes", "Saved the volumes"],
  ["save_volumes", { name: "work" }, "save the volume work", "Saved the volume work"],
  ["newer", {}, "call newer", "Called newer"],
];

test("only a result without an error lets a call be described as done", () => {
  for (const [method, params, asked, done] of CALLS) {
    const after = (...events) => textsOf(call(method, params), ...events)[0];
    assert.equal(after(result(method, { result: {} })), done);
    for (const [opening, events] of Object.entries({
      "Asked to": [result(method, { result: {} }, 99)],
      "Not done:": [failure(method, "cancelled", "no")],
      "Cut short:": [failure(method, "cancelled", "partly")],
      "Failed, with unknown effect:": [failure(method, "guest_failed", "unknown")],
      "No result:": [["replay.recovered", {}]],
    })) {
      assert.ok(after(...events).startsWith(`${opening} ${asked}`), after(...events));
    }
  }
});

test("input in base64 is shown as what the command gets", () => {
  const shown = (text) => {
    const input = call("process", { tag: "t", action: "input", encoding: "base64", text });
    return linesOf(input, result("process", { result: {} }))[0].detail;
  };
  assert.equal(shown(Buffer.from("rm -r café").toString("base64")), "rm -r café");
  assert.equal(shown("not base64!"), "not base64!");
});

test("a call that gave up is not done, and a closed terminal is no failure", () => {
  const wait = call("wait", { until: "changed" });
  assert.match(textsOf(wait, result("wait", { result: { changed: false } }))[0], /^Cut short/);
  assert.match(textsOf(wait, result("wait", { result: { changed: true } }))[0], /^Waited/);
  const timedOut = result("exec", { result: { exit_code: 137, timed_out: true } });
  assert.deepEqual(textsOf(call("exec"), timedOut), [
    "Cut short: run a command",
    "The command timed out",
  ]);
  const stopped = result("batch", { result: { error: { message: "no" }, failed_index: 1 } });
  assert.deepEqual(textsOf(call("batch"), stopped), ["The batch stopped at call 2"]);
  const closed = (performed) => textsOf(call("pty"), failure("pty", "cancelled", performed));
  assert.deepEqual(closed("partly"), ["Opened a terminal"]);
  assert.equal(closed("no")[0], "Not done: open a terminal");
});

test("a navigation that the proxy refused is not done, whatever a page calls itself", () => {
  const go = call("navigate", { url: "a.test" });
  const arrive = (title) => result("navigate", { result: { title } });
  const blocked = ["egress.denied", { host: "a.test" }];
  assert.equal(textsOf(go, blocked, arrive("Blocked by Deskbox"))[0], "Not done: go to a.test");
  assert.equal(textsOf(go, blocked, arrive("Shop"))[0], "Went to a.test");
  assert.equal(textsOf(go, arrive("Blocked by Deskbox"))[0], "Went to a.test");
});

test("calls with parameters of any shape get a short line that claims nothing", () => {
  const methods = ["click", "drag", "type", "exec", "navigate", "scroll", "constructor", "new"];
  /** @type {any[]} */
  const values = [null, 7, "x".repeat(9000), [], [[1]], {}, { toString: 1 }];
  const fields = ["x", "path", "text", "argv", "command", "url", "count", "button"];
  for (const method of methods) {
    for (const value of values) {
      for (const params of [value, ...fields.map((name) => ({ [name]: value }))]) {
        const [line] = linesOf(call(method, params), failure(method, "bad_request", "no"));
        assert.ok(line.text.length <= 201 && `${line.detail}`.length <= 401);
        assert.ok(line.undone && line.text.startsWith("Not done: "));
      }
    }
  }
});

const PROMPT = "\x1b[?2004h\x1b]0;user@desk: ~\x07\x1b[01;32muser@desk\x1b[00m:~$ ";
const output = (text) => ["pty.output", { call: 1, text }];

test("a terminal command is one line, however its output was cut up", () => {
  const shown = `ls -x\b\x1b[Kl\r\n\x1b[?2004l\ra.txt\r\nb.txt\r\n${PROMPT}`;
  for (let size = 1; size <= shown.length; size++) {
    const pieces = shown.match(new RegExp(`.{1,${size}}`, "gs")) ?? [];
    const next = output(`pwd\r\n/\r\n${PROMPT}`);
    const lines = linesOf(call("pty"), output(PROMPT), ...pieces.map(output), next);
    assert.deepEqual(
      lines.map(({ text, detail }) => [text, detail]),
      [
        ["Opened a terminal", ""],
        ["In a terminal: ls -l", "a.txt\nb.txt"],
        ["In a terminal: pwd", "/"],
      ],
    );
    assert.equal(lines[1].joined?.length, pieces.length - 1);
  }
});

test("keys that a terminal did not echo are still shown", () => {
  const keys = (text) => ["pty.input", { call: 1, text }];
  const detailOf = (...events) => linesOf(call("pty"), output(PROMPT), ...events)[1].detail;
  assert.equal(detailOf(keys("id\r"), output("id\r\nuser\r\n")), "user");
  assert.equal(detailOf(output("su\r\nPassword: "), keys("hush\r")), "Keys: hush\nPassword:");
});

test("releases, rejections and decisions say who", () => {
  const [file, asked] = [{ name: "a.csv" }, { kind: "site", host: "a.test" }];
  const texts = textsOf(
    ["download.released", file, ADA],
    ["download.released", file, SYSTEM],
    ["download.rejected", file, ADA],
    ["download.rejected", file, SYSTEM],
    ["approval.requested", { ...asked, controller: "grace" }, SYSTEM],
    ["approval.decided", { ...asked, state: "denied" }, ADA],
    ["session.paused", {}, SYSTEM],
  );
  assert.deepEqual(texts, [
    "ada released a.csv",
    "The policy released a.csv",
    "ada rejected a.csv",
    "The scanner rejected a.csv",
    "Asked for approval to reach a.test, with grace in control",
    "ada did not let it reach a.test",
    "The server paused the session",
  ]);
});

test("a terminal's last output joins its command, although it follows the call's result", () => {
  const ended = ["result", { call: 1, method: "pty", result: {} }];
  const lines = linesOf(call("pty"), output(`${PROMPT}echo h`), ended, output("i\r\nhi\r\n"));
  assert.deepEqual(
    lines.slice(1).map(({ text, detail }) => [text, detail]),
    [["In a terminal: echo hi", "hi"]],
  );
});

test("a port has one line for each thing that happened to it", () => {
  const port = { id: "p", port: 5173 };
  const texts = textsOf(
    call("port_open", { port: 5173 }),
    ["port.opened", { ...port, protocol: "http", expires_at: "2030-01-01T00:00:00Z" }, ADA],
    result("port_open", { result: port }),
    ["port.request", { ...port, method: "POST", path: "/" }],
    ["port.finished", { ...port, status: 200 }],
    ["port.request", { ...port, method: "GET", websocket: true }],
    ["port.request", { ...port, method: "OPTIONS", path: "/" }],
    ["port.request", port],
    ["port.finished", { ...port, message: "nothing listens" }],
    ["port.denied", { ...port, message: "a person has control" }],
    call("port_revoke", { id: "p" }),
    ["port.closed", { ...port, reason: "revoked" }, ADA],
    ["port.closed", { ...port, reason: "expired" }, SYSTEM],
    ["port.closed", { ...port, reason: "token_ended" }, SYSTEM],
  );
  assert.deepEqual(texts, [
    "ada opened port 5173",
    "Port 5173 received a POST request",
    "Port 5173 received a WebSocket",
    "Port 5173 received an OPTIONS request",
    "Port 5173 received a connection",
    "A request to port 5173 was cut short",
    "Refused a request to port 5173",
    "ada revoked a link to port 5173",
    "A link to port 5173 expired",
    "A link to port 5173 ended with its token",
  ]);
});

const RUN_CODE = ["/usr/bin/env", "/usr/local/bin/run-code"];
const END = { type: "end_of_execution" };

function cellLines(params, messages, exit_code = 0) {
  const lines = messages.map((each) => (typeof each === "string" ? each : JSON.stringify(each)));
  const printed = { result: { exit_code, stdout: `${lines.join("\n")}\n` } };
  return linesOf(call("exec", params), result("exec", printed)).map((l) => [l.text, l.detail]);
}

test("a cell's lines have its code, and what it printed, showed or raised", () => {
  const cell = { argv: RUN_CODE, stdin: "\nplot()" };
  const output = [
    { type: "start_of_execution" },
    { type: "stdout", text: "one\n" },
    { type: "result", text: "<Figure>", png: "AAAA", chart: { title: "Sales" } },
    { type: "result", text: "42" },
  ];
  assert.deepEqual(cellLines(cell, [...output, END]), [
    ["Ran a cell", "plot()"],
    ["The cell finished", "one\n[A chart: Sales]\n42"],
  ]);
  const error = { type: "error", name: "NameError", value: "no plot" };
  assert.deepEqual(cellLines({ ...cell, argv: [...RUN_CODE, "--language=js"] }, [error, END]), [
    ["Ran a cell (language js)", "plot()"],
    ["The cell failed", "NameError: no plot"],
  ]);
  assert.deepEqual(cellLines(cell, [output[1], '{"type":"res'])[1], [
    "The cell ended; this is the start of its output",
    'one\n{"type":"res',
  ]);
});

test("no other command or output passes for a cell's", () => {
  const [ran, exited] = ["Ran a command", "The command exited with 0"];
  const texts = (...args) => cellLines(...args).map(([text]) => text);
  for (const argv of [["cat"], ["/tmp/run-code"], [...RUN_CODE, "--restart=python"]])
    assert.deepEqual(texts({ argv, stdin: "1" }, [END]), [ran, exited]);
  const cell = { argv: RUN_CODE, stdin: "1" };
  assert.equal(texts(cell, [], 2)[1], "The command exited with 2");
  assert.equal(texts(cell, [{ type: "result", text: { toString: 1 } }])[1], exited);
});
