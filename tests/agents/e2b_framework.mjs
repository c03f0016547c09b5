// A coding task as users of OpenAI's Agents SDK write it, with a scripted model. It knows of
// Deskbox only through E2B's three variables. It prints what the model's tools gave it.
import { run, setTracingDisabled } from "@openai/agents";
import { E2BSandboxClient } from "@openai/agents-extensions/sandbox/e2b";
import { SandboxAgent } from "@openai/agents/sandbox";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";

setTracingDisabled(true);

let calls = 0;
const tool = (name, input) => [functionCall(name, input, { callId: `call-${++calls}` })];
const diff = "@@\n-print(max(prices))\n+print(sum(prices))\n";
const operation = { type: "update_file", path: "total.py", diff };

const model = new ScriptedModel([
  tool("exec_command", { cmd: "python3 total.py" }),
  [{ type: "apply_patch_call", callId: "patch", status: "completed", operation }],
  tool("exec_command", { cmd: "python3 total.py | tee total.txt" }),
  tool("exec_command", { cmd: "test -t 0 && echo terminal-$(cat total.txt); exit", tty: true }),
  [assistantMessage("The total is fixed.")],
]);

const content = "prices = [1200, 30, 4]\nprint(max(prices))\n";
const agent = new SandboxAgent({
  name: "Fixer",
  model,
  defaultManifest: { entries: { "total.py": { type: "file", content } } },
});
const result = await run(agent, "total.py prints the wrong total. Fix it.", {
  sandbox: { client: new E2BSandboxClient({ metadata: { task: "total" } }) },
});
model.assertComplete();

const outputs = result.newItems.filter((item) => item.type === "tool_call_output_item");
console.log(
  JSON.stringify({ answer: result.finalOutput, tools: outputs.map((item) => item.output) }),
);
