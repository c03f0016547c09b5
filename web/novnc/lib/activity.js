// A session's events, read in order, as the lines of the live feed and of the player. Some lines are
// finished by later events: a call's by its result, and a terminal command's by its output.

import { called, outcomeOf } from "./describe-calls.js";
import { cellCalled, cellReturned } from "./describe-cells.js";
import { describe, lineOf } from "./describe.js";
import { Command } from "./terminal-text.js";

/** @import { ReplayEvent, SessionEvent } from "../../types/api.js" */
/** @import { Outcome } from "./describe-calls.js" */
/** @import { Line } from "./describe.js" */
/** @typedef {{line: Line | null, changed: Line[]}} Step */

const MAX_OPEN_CALLS = 1000;
const MAX_TERMINALS = 100;
const MAX_JOINED = 1000;
/** No call outlasts one of these. */
const ENDINGS = ["session.ended", "session.restored", "replay.recovered"];

export class Activity {
  /** @type {Map<number, {event: SessionEvent, line: Line, isRefused?: boolean}>} the calls that have no result yet */
  #calls = new Map();
  /** @type {Map<number, {command: Command, line: Line | null}>} by the terminal's call, whose last output may follow its result */
  #terminals = new Map();

  /**
   * @param {SessionEvent & Pick<ReplayEvent, "erased">} event
   * @returns {Step} the event's own line, if any, and the earlier lines that it changed in place
   */
  add(event) {
    const { type, seq, erased } = event;
    const data = erased ? null : event.data;
    if (type.startsWith("pty.") && typeof data?.text === "string") return this.#addTerminal(event);
    const line = (type === "result" && this.#cellResult(event, data)) || describe(event);
    const changed = [];
    if (type === "call" && data && line) {
      this.#calls.set(seq, { event, line });
      this.#reword(seq, data.performed === "no" ? "no" : "open");
      const [oldest] = this.#calls.keys();
      if (this.#calls.size > MAX_OPEN_CALLS) changed.push(...this.#reword(oldest, "lost"));
    } else if (type === "result" && data) {
      const call = this.#calls.get(data.call);
      const outcome = call && outcomeOf(call.event.data, data, call.isRefused);
      if (outcome) changed.push(...this.#reword(data.call, outcome));
    } else if (type === "egress.denied" || type === "egress.failed") {
      for (const call of this.#calls.values()) call.isRefused = true;
    } else if (ENDINGS.includes(type)) {
      for (const call of [...this.#calls.keys()]) changed.push(...this.#reword(call, "lost"));
    }
    return { line, changed };
  }

  /** @param {Line} line */
  mayChange(line) {
    return this.#calls.has(line.seq) || [...this.#terminals.values()].some((t) => t.line === line);
  }

  /**
   * Only its call tells that a result is a cell's.
   * @param {SessionEvent} event
   * @param {any} data
   */
  #cellResult(event, data) {
    const call = this.#calls.get(data?.call)?.event.data;
    try {
      const words = call?.method === "exec" && cellCalled(call.params) && cellReturned(data.result);
      return words ? lineOf(event, words) : null;
    } catch {
      return null; // The guest printed messages of another shape.
    }
  }

  /**
   * @param {number} seq a call's
   * @param {Outcome} outcome
   * @returns {Line[]} its line, if it was still open
   */
  #reword(seq, outcome) {
    const call = this.#calls.get(seq);
    const words = call && called(call.event.data, outcome);
    if (outcome !== "open") this.#calls.delete(seq);
    if (!words) return [];
    return [Object.assign(call.line, lineOf(call.event, words), { undone: outcome === "no" })];
  }

  /**
   * @param {SessionEvent} event
   * @returns {Step}
   */
  #addTerminal(event) {
    const { call, text } = event.data;
    const changed = this.#reword(call, "done");
    const terminal = this.#terminals.get(call) ?? { command: new Command(""), line: null };
    const { command, line: before } = terminal;
    this.#terminals.set(call, terminal);
    const [oldest] = this.#terminals.keys();
    if (this.#terminals.size > MAX_TERMINALS) this.#terminals.delete(oldest);
    if (event.type === "pty.input") command.type(text);
    else command.show(text);
    if (command.isBlank && !before) return { line: null, changed };

    const fresh = lineOf(event, { icon: "terminal", ...command.words });
    const line = before ?? { ...fresh, joined: [] };
    if (before) {
      Object.assign(line, { text: fresh.text, detail: fresh.detail }).joined?.push(event.seq);
      changed.push(line);
    }
    terminal.line = line;
    const prompt = line.joined?.length === MAX_JOINED ? "" : command.nextPrompt;
    if (prompt !== undefined) Object.assign(terminal, { command: new Command(prompt), line: null });
    return { line: before ? null : line, changed };
  }
}
