// Claude does a task on a desktop. Arguments: TASK [URL], with ANTHROPIC_API_KEY.

import Anthropic from "@anthropic-ai/sdk";
import { Client } from "deskbox";

const MAX_TURNS = 50;
const [task, url] = process.argv.slice(2);

const anthropic = new Anthropic();
await using session = await new Client().createSession({ url });
console.error(`Watch at ${session.viewUrl}`);

const messages: Anthropic.MessageParam[] = [{ role: "user", content: task }];
for (let turn = 1; ; turn++) {
  if (turn > MAX_TURNS) throw new Error(`not done after ${MAX_TURNS} turns`);
  const { content, stop_reason } = await anthropic.messages.create({
    model: process.env.MODEL ?? "claude-sonnet-5-6",
    max_tokens: 4096,
    tools: [{ type: "computer_toolset_20260801" }],
    messages,
  });
  for (const block of content) if (block.type === "text") console.log(block.text);
  if (stop_reason === "end_turn") break;
  messages.push({ role: "assistant", content });
  if (stop_reason === "pause_turn") continue;
  // After any other stop, such as `max_tokens` or `refusal`, a call may be only half written.
  if (stop_reason !== "tool_use") throw new Error(`the model stopped with ${stop_reason}`);

  // `observe` adds a screenshot to the last result, which saves the model a turn.
  const calls = content.filter((block) => block.type === "tool_use");
  const { results } = await session.anthropic({ calls, observe: true });
  messages.push({ role: "user", content: results });
}
