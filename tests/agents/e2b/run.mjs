// Usage: run.mjs RELEASE FILE... Prints the files' checks as a line of JSON, and then runs those
// that standard input names by their place in that list. world.py is the other end.
import { createInterface } from "node:readline";
import { inspect } from "node:util";
import { checks, cleanups, questions } from "./harness.mjs";

console.log = console.error;
const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);

for (const file of process.argv.slice(3)) {
  await import(`./${file}.mjs`);
  for (const check of checks) check.file ??= file;
}
send(checks);

async function clean(list) {
  while (list.length) await Promise.try(list.pop()).catch(console.error);
}

let strays = [];
process.on("unhandledRejection", (error) => strays.push(error));

async function run(check) {
  strays = [];
  const errors = await Promise.try(check.run).then(
    () => [...strays],
    (error) => [error],
  );
  await clean(cleanups.check);
  send({ errors: errors.map((error) => inspect(error)) });
}

for await (const line of createInterface({ input: process.stdin })) {
  const message = JSON.parse(line);
  if ("run" in message) run(checks[message.run]);
  else if ("error" in message) questions.get(message.id).reject(new Error(message.error));
  else questions.get(message.id).resolve(message.value);
}
await clean(cleanups.file);
process.exit();
