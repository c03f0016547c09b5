// The kernel for JavaScript and TypeScript; kernel.py has its protocol. Cells are evaluated as a
// browser's console does it, so they may await, and may declare a name again.

import fs from "node:fs";
import inspector from "node:inspector";
import { createRequire, stripTypeScriptTypes } from "node:module";
import net from "node:net";
import util from "node:util";
import vm from "node:vm";

const [language, folder, requests, answers] = process.argv.splice(2);
const IMPORT =
  /\bimport\s*(?:([\w$*{][\w$\s,*{}]*?)\s*\bfrom\s*)?(["'][^"'\n]+["'])(?:\s*with\s*({[^}]*}))?/g;
const OUR_FRAMES = /\n +at .*(node:inspector|node_kernel\.mjs)[^]*/;

const session = new inspector.Session();
session.connect();
/** Ends the cell that is running, if one is, with an error. */
let abandon;

const answer = (message) => fs.writeFileSync(Number(answers), `${JSON.stringify(message)}\n`);

function isWholeStatements(code) {
  try {
    return Boolean(new vm.Script(`async () => {${code}\n}`));
  } catch {
    return false;
  }
}

/** A script cannot have `import` statements, so each becomes a call of `import()`. */
function withoutImportStatements(code) {
  let done = "";
  let from = 0;
  for (const { 0: statement, 1: names = "", 2: source, 3: attributes, index } of code.matchAll(
    IMPORT,
  )) {
    const before = done + code.slice(from, index);
    // Otherwise it is inside a string, a comment or a block.
    if (!isWholeStatements(before) || isWholeStatements(`${before}@`)) continue;
    const module = `await import(${source}, {with: ${attributes ?? "{}"}})`;
    const bindings = [
      names.match(/^[\w$]+/)?.[0].replace(/.+/, "{default: $&}"),
      names.match(/\*\s*as\s+([\w$]+)/)?.[1],
      names
        .match(/{[^}]*}/)?.[0]
        .replaceAll(/\s+as\s+/g, ": ")
        .replaceAll("\n", " "),
    ].filter(Boolean);
    const declarations = bindings.map((binding) => `var ${binding} = ${module};`).join(" ");
    done = before + (declarations || `void ${module};`) + statement.replaceAll(/[^\n]/g, "");
    from = index + statement.length;
  }
  return done + code.slice(from);
}

/** The inspector gives `import()` no loader, so its calls go to a function that has one. */
function withoutImports(code) {
  return withoutImportStatements(code).replaceAll(
    /(?<![\w$.])import(?=\s*\()/g,
    (word, index, all) => {
      const isText = isWholeStatements(`${all.slice(0, index)}@${all.slice(index)}`);
      return isText ? word : "__import";
    },
  );
}

/** The value that the inspector's description stands for. */
function valueOf({ objectId, value, unserializableValue }) {
  const slot = Symbol.for("run-code value");
  session.post("Runtime.evaluate", { expression: "globalThis", objectGroup: "cell" }, (_, global) =>
    session.post("Runtime.callFunctionOn", {
      objectId: global.result.objectId,
      functionDeclaration: "function (value) { this[Symbol.for('run-code value')] = value; }",
      arguments: [{ objectId, value, unserializableValue }],
    }),
  );
  const found = globalThis[slot];
  delete globalThis[slot];
  return found;
}

function evaluate(code) {
  const script =
    language === "typescript" ? stripTypeScriptTypes(code, { mode: "transform" }) : code;
  const expression = `${withoutImports(script)}\n//# sourceURL=cell`;
  return new Promise((resolve, reject) => {
    abandon = reject;
    const onReply = (failure, reply) => {
      if (failure) reject(failure);
      else if (reply.exceptionDetails) reject(valueOf(reply.exceptionDetails.exception));
      else Promise.resolve(valueOf(reply.result)).then(resolve, reject);
    };
    const post = () =>
      session.post(
        "Runtime.evaluate",
        { expression, replMode: true, objectGroup: "cell" },
        onReply,
      );
    // No listener can run during a loop that never awaits, but this can end it.
    vm.runInNewContext("post()", { post }, { breakOnSigint: true, displayErrors: false });
  });
}

function jsonOf(value) {
  if (!Array.isArray(value) && value?.constructor !== Object) return undefined;
  try {
    return JSON.parse(JSON.stringify(value));
  } catch {
    return undefined;
  }
}

function applyEnvironment() {
  for (const change of fs.readFileSync(`${folder}/environment`, "utf8").split("\0").slice(0, -1)) {
    const [name, value] = change.split(/=(.*)/s);
    if (value === undefined) delete process.env[name];
    else process.env[name] = value;
  }
}

async function runCell() {
  try {
    applyEnvironment();
    const value = await evaluate(fs.readFileSync(`${folder}/cell`, "utf8"));
    const text = typeof value === "string" ? value : util.inspect(value);
    if (value !== undefined)
      answer({ type: "result", is_main_result: true, text, json: jsonOf(value) });
  } catch (thrown) {
    const error =
      thrown instanceof Error ? thrown : { name: "Error", message: util.format(thrown) };
    const traceback = String(error.stack ?? "").replace(OUR_FRAMES, "");
    answer({ type: "error", name: String(error.name), value: String(error.message), traceback });
  }
  abandon = undefined;
  session.post("Runtime.releaseObjectGroup", { objectGroup: "cell" });
  answer({ type: "end_of_execution" });
}

globalThis.__import = vm.runInThisContext("(name, options) => import(name, options)", {
  filename: `${process.cwd()}/cell`,
  importModuleDynamically: vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER,
});
globalThis.require = createRequire(`${process.cwd()}/`);
// Otherwise what a full pipe holds back would come after the cell's end.
for (const stream of [process.stdout, process.stderr]) stream._handle.setBlocking(true);
process.on("SIGINT", () => abandon?.(new Error("interrupted")));
process.on("uncaughtException", (error) => (abandon ? abandon(error) : console.error(error)));
new net.Socket({ fd: Number(requests), writable: false }).on("data", runCell);
answer({ type: "end_of_execution" });
