// The workbench's `run-code` in plain words. Its cell is the input of an `exec`, and what it prints is
// a JSON object on each line.

/** @import { Words } from "./describe.js" */

const COMMAND =
  /^(\/usr\/bin\/env )?(\/usr\/local\/bin\/)?run-code( --(language|context)[= ]\S+)?$/;
const PICTURES = ["png", "jpeg", "svg"];

/**
 * @param {any} params those of an `exec`
 * @returns {Words | null} null for any other command
 */
export function cellCalled(params) {
  const { command, argv, stdin } = params ?? {};
  const isCell = command === undefined && Array.isArray(argv) && typeof stdin === "string";
  const match = isCell && COMMAND.exec(argv.join(" "));
  if (!match) return null;
  const where = match[3] ? ` (${match[3].slice(" --".length).replace("=", " ")})` : "";
  return { icon: "terminal", text: `run a cell${where}`, detail: stdin.replace(/^\s*\n/, "") };
}

/**
 * A line that is not JSON stays as it is. The replay may have cut it, or masked a secret in it.
 * @param {string} line
 */
function parse(line) {
  try {
    return JSON.parse(line) ?? {};
  } catch {
    return { type: "stdout", text: line && `${line}\n` };
  }
}

/** @param {any} message */
function shown(message) {
  if (message.type === "stdout" || message.type === "stderr") return message.text;
  if (message.type !== "result") return "";
  if (!PICTURES.some((format) => message[format])) return `${message.text ?? "[A result]"}\n`;
  return message.chart ? `[A chart: ${message.chart.title ?? "untitled"}]\n` : "[A picture]\n";
}

/**
 * @param {any} result that of an `exec` which ran a cell
 * @returns {Words | null} null if `run-code` itself failed
 */
export function cellReturned(result) {
  if (result?.exit_code !== 0 || typeof result.stdout !== "string") return null;
  const messages = result.stdout.split("\n").map(parse);
  const output = messages.map(shown).join("").trim();
  const error = messages.find((/** @type {any} */ { type }) => type === "error");
  if (error) {
    const detail = `${error.name}: ${error.value}\n${output}`.trim();
    return { icon: "terminal", tone: "warn", text: "The cell failed", detail };
  }
  const isWhole = messages.some((/** @type {any} */ { type }) => type === "end_of_execution");
  const text = isWhole ? "The cell finished" : "The cell ended; this is the start of its output";
  return { icon: "terminal", text, detail: output };
}
