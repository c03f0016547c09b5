// Runs one flow of the console in Chromium: `node run.js FLOW`, with its arguments as JSON on
// standard input. It prints what the flow returns as JSON, for test_console.py to check.

import { json } from "node:stream/consumers";

import * as access from "./access.js";
import * as inbox from "./inbox.js";
import * as lifecycle from "./lifecycle.js";
import * as replays from "./replays.js";
import * as takeover from "./takeover.js";
import { Visit } from "./visit.js";
import * as wall from "./wall.js";

const flow = { ...access, ...inbox, ...lifecycle, ...replays, ...takeover, ...wall }[
  process.argv[2]
];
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
