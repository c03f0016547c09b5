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
  const { content } = await anthropic.messages.create({
    model: process.env.MODEL ?? "claude-sonnet-5-6",
    max_tokens: 4096,
    tools: [{ type: "computer_toolset_20260801" }],
    messages,
  });
  for (const block of content) if (block.type === "text") console.log(block.text);
  const calls = content.filter((block) => block.type === "tool_use");
  if (calls.length === 0) break;

  // `observe` adds a screenshot to the last result, which saves the model a turn.
  const { results } = await session.anthropic({ calls, observe: true });
  messages.push({ role: "assistant", content }, { role: "user", content: results });
}
