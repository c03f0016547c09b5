// An OpenAI model does a task on a desktop. Arguments: TASK [URL], with OPENAI_API_KEY.

import { Client } from "deskbox";
import OpenAI from "openai";

const MAX_TURNS = 50;
const CALLS = ["computer_call", "shell_call", "apply_patch_call"];
const [task, url] = process.argv.slice(2);

const openai = new OpenAI();
await using session = await new Client().createSession({ url });
console.error(`Watch at ${session.viewUrl}`);

const { text: instructions } = await session.prompt();
let input: OpenAI.Responses.ResponseInput = [{ role: "user", content: task }];
let previous: string | undefined;
for (let turn = 1; ; turn++) {
  if (turn > MAX_TURNS) throw new Error(`not done after ${MAX_TURNS} turns`);
  const response = await openai.responses.create({
    model: process.env.MODEL ?? "gpt-5.4",
    instructions,
    tools: [
      { type: "computer" },
      { type: "shell", environment: { type: "local" } },
      { type: "apply_patch" },
    ],
    previous_response_id: previous,
    input,
  });
  if (response.output_text) console.log(response.output_text);
  if (response.status !== "completed") {
    const why = response.error?.message ?? response.incomplete_details?.reason;
    throw new Error(`the response is ${response.status}: ${why}`);
  }
  for (const item of response.output)
    for (const part of item.type === "message" ? item.content : [])
      if (part.type === "refusal") throw new Error(`the model refused: ${part.refusal}`);
  const calls = response.output.filter((item) => CALLS.includes(item.type));
  if (calls.length === 0) break;

  // A pending safety check waits here for a person's approval in the console.
  const { results, error, notices = [] } = await session.openai({ calls });
  // No result can be sent if, for one, that check was denied.
  if (results.length < calls.length) throw new Error(error?.message);
  input = results.map((block) =>
    block.type === "computer_call_output"
      ? { ...block, output: { ...block.output, detail: "original" } }
      : block,
  );
  // A computer call's block has no place for these.
  for (const { message } of error ? [error, ...notices] : notices)
    input.push({ role: "user", content: `From the desktop: ${message}` });
  previous = response.id;
}
