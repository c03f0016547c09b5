// For e2b.py: does what each line of its input names, and prints how many milliseconds that took.
import { createRequire } from "node:module";
import readline from "node:readline";

const { Sandbox } = createRequire(new URL("../tests/agents/", import.meta.url))("e2b");

/** @type {any} */
let sandbox;

async function command() {
  return (await sandbox.commands.run("echo hi")).stdout;
}

/** @param {object} params */
async function exec(params) {
  const session = sandbox.sandboxId.slice(0, -20);
  const response = await fetch(new URL(`/v1/sessions/${session}/exec`, process.env.E2B_API_URL), {
    method: "POST",
    headers: { Authorization: `Bearer ${process.env.E2B_API_KEY}` },
    body: JSON.stringify(params),
  });
  return JSON.parse(await response.text()).stdout;
}

/** @type {Record<string, () => Promise<string>>} */
const STEPS = {
  async create() {
    sandbox = await Sandbox.create();
    return command();
  },
  command,
  login: () => exec({ argv: ["/bin/bash", "-l", "-c", "echo hi"] }),
  plain: () => exec({ command: "echo hi" }),
};

async function main() {
  for await (const step of readline.createInterface({ input: process.stdin })) {
    const start = performance.now();
    if ((await STEPS[step]()) !== "hi\n") throw new Error(`${step} gave the wrong output`);
    console.log(performance.now() - start);
  }
}

main();
