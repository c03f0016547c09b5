// Gemini does a task on a desktop. Arguments: TASK [URL], with GEMINI_API_KEY.

import { type Content, Environment, FinishReason, GoogleGenAI } from "@google/genai";
import { Client } from "deskbox";

const MAX_TURNS = 50;
const [task, url] = process.argv.slice(2);

const gemini = new GoogleGenAI({});
await using session = await new Client().createSession({ url, width: 1440, height: 900 });
console.error(`Watch at ${session.viewUrl}`);

const { text: systemInstruction } = await session.prompt();
const contents: Content[] = [{ role: "user", parts: [{ text: task }] }];
for (let turn = 1; ; turn++) {
  if (turn > MAX_TURNS) throw new Error(`not done after ${MAX_TURNS} turns`);
  const response = await gemini.models.generateContent({
    model: process.env.MODEL ?? "gemini-3.5-flash",
    config: {
      systemInstruction,
      tools: [{ computerUse: { environment: Environment.ENVIRONMENT_BROWSER } }],
    },
    contents,
  });
  const { content, finishReason } = response.candidates?.[0] ?? {};
  if (finishReason === FinishReason.MALFORMED_FUNCTION_CALL) continue; // it may do better next time
  if (finishReason !== FinishReason.STOP)
    throw new Error(
      `the model stopped with ${finishReason ?? response.promptFeedback?.blockReason}`,
    );
  const parts = content?.parts ?? [];
  for (const part of parts) if (part.text) console.log(part.text);
  const calls = parts.filter((part) => part.functionCall);
  if (calls.length === 0) break;

  // A `safety_decision` waits here for a person's approval in the console.
  const { results, conversation_ends, error } = await session.gemini({ calls });
  if (conversation_ends) throw new Error(error?.message);
  contents.push({ role: "model", parts }, { role: "user", parts: results });
}
