// Claude does a task on a desktop. Arguments: TASK [URL], with ANTHROPIC_API_KEY.

import Anthropic from "@anthropic-ai/sdk";
import { Client } from "deskbox";

const MAX_TURNS = 50;
const [task, url] = process.argv.slice(2);

const anthropic = new Anthropic();
await using session = await new Client().createSession({ url });
console.error(`Watch at ${session.viewUrl}`);

const { text: system } = await session.prompt();
const messages: Anthropic.MessageParam[] = [{ role: "user", content: task }];
for (let turn = 1; ; turn++) {
  if (turn > MAX_TURNS) throw new Error(`not done after ${MAX_TURNS} turns`);
  const { content, stop_reason } = await anthropic.messages.create({
    model: process.env.MODEL ?? "claude-sonnet-5-6",
    max_tokens: 4096,
    system,
    tools: [
      { type: "computer_toolset_20260801" },
      { type: "browser_toolset_20260801" },
      { type: "bash_20250124", name: "bash" },
      { type: "text_editor_20250728", name: "str_replace_based_edit_tool" },
    ],
    messages,
  });
  for (const block of content) if (block.type === "text") console.log(block.text);
  if (stop_reason === "end_turn") break;
  messages.push({ role: "assistant", content });
  if (stop_reason === "pause_turn") continue;
  // After any other stop, such as `max_tokens` or `refusal`, a call may be only half written.
  if (stop_reason !== "tool_use") throw new Error(`the model stopped with ${stop_reason}`);

  // `observe` adds a screenshot to the last computer result, which saves the model a turn.
  const { results } = await session.anthropic({ calls: content, observe: true });
  messages.push({ role: "user", content: results });
}
