// What a terminal showed, as plain text, and one command's share of it.

// eslint-disable-next-line no-control-regex
const CODES = /\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|$)|\][^\x07]{0,200}(?:\x07|$)|[(=>]B?|$)|[\r\x07]/g;
const PROMPT = /(?:^|\n)([^\n]*[$#>] )$/;
const HEAD_KEPT = 4096;
const TAIL_KEPT = 512;

/**
 * Drops colours and cursor movements, and carries out backspaces.
 * @param {string} output
 */
export function plainText(output) {
  const kept = [];
  for (const character of output.replace(CODES, "")) {
    if (character !== "\b") kept.push(character);
    else if (kept.at(-1) !== "\n") kept.pop();
  }
  return kept.join("");
}

/** From one prompt to the next. A shell echoes each key by itself, so that is many events. */
export class Command {
  #head;
  #tail = "";
  #keys = "";
  #hasRun = false;

  /** @param {string} prompt */
  constructor(prompt) {
    this.#head = prompt;
  }

  /** @param {string} output */
  show(output) {
    this.#head = (this.#head + output).slice(0, HEAD_KEPT);
    this.#tail = (this.#tail + output).slice(-TAIL_KEPT);
    this.#hasRun ||= output.includes("\n");
  }

  /** @param {string} keys */
  type(keys) {
    this.#keys = (this.#keys + keys).slice(0, HEAD_KEPT);
  }

  /** The prompt that ends it, once that has come. */
  get nextPrompt() {
    return this.#hasRun ? PROMPT.exec(plainText(this.#tail))?.[1] : undefined;
  }

  /** Whether there is nothing yet but a terminal's first prompt. */
  get isBlank() {
    return !this.#keys && !this.#hasRun && /^$|[$#>] $/.test(plainText(this.#head));
  }

  /** The command line, and what followed it. Keys that were not echoed are given too. */
  get words() {
    const shown = plainText(this.#head);
    const rows = shown.split("\n");
    if (rows.length > 1 && rows.at(-1) === this.nextPrompt) rows.pop();
    const keys = this.#keys.replace(/\r\n?/g, "\n").trim();
    const unseen = keys.split("\n").some((row) => !shown.includes(row)) ? [`Keys: ${keys}`] : [];
    return {
      text: `In a terminal: ${rows[0].replace(/^\S*[$#] /, "")}`.trim(),
      detail: [...unseen, ...rows.slice(1)].join("\n").trim(),
    };
  }
}
