// Drives DokuWiki with Stagehand and a scripted model. Its argument is JSON: the `steps` to take,
// and what they need. With `baseUrl` it uses Browserbase's API. It prints what it found as JSON.
import { existsSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import Browserbase from "@browserbasehq/sdk";
import { browserbase, localBrowser, Stagehand } from "@browserbasehq/stagehand";
import { z } from "zod";

const task = JSON.parse(process.argv[2]);

// What the model makes of each instruction: the line of the page's outline, and what to do with it.
const ACTIONS = {
  "type the user name": [/textbox: Username/, "fill", task.name],
  "type the password": [/textbox: Password/, "fill", task.password],
  "press the button that signs in": [/button: Log In/, "click"],
  "follow the link to the report": [/link: Report/, "click"],
  "press the button that uploads": [/button: Upload$/, "click"],
};

function act(prompt) {
  const [description, [pattern, method, ...values]] = Object.entries(ACTIONS).find(([words]) =>
    prompt.includes(words),
  );
  const line = prompt.split("\n").findLast((each) => pattern.test(each));
  const elementId = line?.match(/\[(\d+-\d+)\]/)[1];
  return {
    action: elementId ? { elementId, description, method, arguments: values } : null,
    twoStep: false,
  };
}

function answer(format, prompt) {
  if (format === "Act") return act(prompt);
  if (format === "Metadata") return { progress: "all of it", completed: true };
  return { user: prompt.match(/Logged in as:[^]*?\(\s*(?:\[\d+-\d+\] \w+: )?(\w+)/)?.[1] ?? "" };
}

async function generate({ messages, responseFormat }) {
  const prompt = messages.flatMap(({ content }) => content).map(({ text }) => text ?? "");
  const structuredContent = answer(responseFormat.name, prompt.join("\n"));
  const content = { type: "text", text: JSON.stringify(structuredContent) };
  return { role: "assistant", content, outputFormat: "json_schema", structuredContent };
}

const { apiKey, baseUrl, cdpUrl } = task;
const browser = baseUrl
  ? await browserbase.launch({ apiKey, baseUrl })
  : await localBrowser.connect({ cdpUrl });
const stagehand = await Stagehand.create({
  browser,
  model: { generate },
  ...(baseUrl && { apiUrl: baseUrl, cache: false }),
});
const found = {};
let [page] = await browser.context.pages();

async function perform(instruction) {
  const { data } = await stagehand.act(instruction);
  if (!data.success) throw new Error(`${instruction}: ${data.message}`);
}

const STEPS = {
  async signIn() {
    await page.goto(task.startUrl);
    await STEPS.signInHere();
  },
  async signInHere() {
    await perform("type the user name");
    await perform("type the password");
    await perform("press the button that signs in");
    await page.waitForSelector("li.user");
  },
  async extract() {
    const { data } = await stagehand.extract("who is signed in", z.object({ user: z.string() }));
    found.user = data.user;
  },
  download: () => perform("follow the link to the report"),
  async upload() {
    page = await browser.context.newPage(task.uploadUrl);
    const input = ".qq-upload-button input[type=file]";
    await page.waitForSelector(input, { state: "attached" });
    await page.locator(input).setInputFiles(task.upload);
    await perform("press the button that uploads");
    await page.waitForSelector(".qq-upload-success");
  },
  async awaitFile() {
    while (!existsSync(task.file)) await setTimeout(100);
  },
  async awaitDownloads() {
    const { sessions } = new Browserbase({ apiKey, baseURL: baseUrl });
    const list = async () => (await sessions.downloads.list(browser.sessionId)).arrayBuffer();
    while (!Buffer.from(await list()).includes("report")) await setTimeout(100);
  },
  die: () => process.kill(process.pid, "SIGKILL"),
};

for (const step of task.steps) await STEPS[step]();
await stagehand.close();
await browser.close();
console.log(JSON.stringify(found));
