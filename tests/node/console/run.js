// Runs one flow of the console in Chromium: `node run.js FLOW`, with its arguments as JSON on
// standard input. It prints what the flow returns as JSON, for a test in tests/e2e/console.

import { readdir } from "node:fs/promises";
import { json } from "node:stream/consumers";

import { Visit } from "./visit.js";

const flows = {};
for (const file of await readdir(new URL("flows", import.meta.url))) {
  for (const [name, flow] of Object.entries(await import(`./flows/${file}`))) {
    if (name in flows) throw new Error(`Two files in flows/ export ${name}`);
    flows[name] = flow;
  }
}
const flow = flows[process.argv[2]];
if (!flow) throw new Error(`There is no flow named ${process.argv[2]}`);
const args = await json(process.stdin);
const visit = await Visit.start(args);
try {
  const result = await flow(visit, args);
  visit.assertClean();
  console.log(JSON.stringify(result ?? null));
} catch (error) {
  await visit.explainFailure();
  console.error(error);
  process.exitCode = 1;
}
await visit.end();
// A flow may leave a call waiting, such as one for help that nobody answers.
process.exit();
