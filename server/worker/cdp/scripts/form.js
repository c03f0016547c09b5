// How each kind of control is given a value: the `steps` of input that server/worker/steps.c takes,
// and what shows that they have worked.

import { closestOf, membersOf } from "./members.js";
import { checkOf, valueOf } from "./names.js";
import { CONTROL_ROLES, isCodeEditor, roleOf } from "./roles.js";
import { cut, tidy } from "./text.js";
import { numberOf, world } from "./world.js";

const OPTIONS_QUOTED_MAX = 12;
/** An arrow key that never comes must not leave the control set for a later one. */
const ARMED_MS = 10000;

/** Of a date and time. */
const PARTS_MAX = 7;

const FORMATS = new Map(
  Object.entries({
    date: "2026-03-31",
    time: "14:30",
    "datetime-local": "2026-03-31T14:30",
    month: "2026-03",
    week: "2026-W14",
    number: "12.5",
    range: "12.5",
    color: "#ff8800",
  }),
);

/** The caller's mistake. Its message follows the element's name. */
export class Refusal extends Error {}

class Control {
  constructor(element) {
    this.element = element;
  }

  /** Runs once the control has the focus, just before the keys. */
  prepare() {}

  /** For a plan that ends in "plan_more". */
  moreSteps() {
    return ["check"];
  }

  result() {
    return { value: valueOf(this.element, roleOf(this.element)) };
  }

  /**
   * No run of keys reaches a given value in one change, and a page would act on each value on the
   * way. So `set` puts the control in place as the first key arrives, and the page hears only of the
   * change that the last key makes. Until it has, the control is `world.unheard`.
   */
  arm(keys, set) {
    const ended = new AbortController();
    const options = { capture: true, signal: ended.signal };
    const root = this.element.getRootNode();
    const outermost = root === document ? window : root;
    let pressed = 0;
    const onKey = (event) => {
      const arrow = event.isTrusted && /^Arrow(Up|Down)$/.test(event.key);
      if (!arrow || event.target !== this.element) return;
      if (pressed++ === 0) set();
      world.keysDue = pressed < keys;
    };
    const onChange = (event) => {
      if (pressed && pressed < keys) event.stopImmediatePropagation();
      else if (pressed) world.unheard = undefined;
    };
    world.disarm?.();
    world.disarm = () => ended.abort();
    world.unheard = this.element;
    world.keysDue = true;
    AbortSignal.timeout(ARMED_MS).onabort = world.disarm;
    outermost.addEventListener("keydown", onKey, options);
    for (const target of new Set([window, outermost]))
      for (const type of ["input", "change"]) target.addEventListener(type, onChange, options);
  }
}

class TextField extends Control {
  /** `text` is undefined for a secret. */
  constructor(element, text) {
    super(element);
    this.text = text;
    if (element instanceof HTMLInputElement && /[\r\n\t]/.test(text ?? ""))
      throw new Refusal("holds one line, without tabs; fill it, and then press Enter with key");
    if (element.type === "number" && text) sanitized(element, text);
  }

  steps() {
    // Enter may send a message, and Tab leaves the field.
    const entry = this.text === "" ? "erase" : /[\r\n\t]/.test(this.text ?? "") ? "insert" : "type";
    return ["click_field", "await_focus", "select_all", entry, "read"];
  }

  isDone() {
    return tidy(this.element.value ?? this.element.innerText) === tidy(this.text ?? "");
  }
}

class CodeEditor extends TextField {
  /** It would close each bracket and quote that was typed. */
  steps() {
    return super.steps().map((step) => (step === "type" && this.text ? "insert" : step));
  }

  isDone() {
    return tidy(this.result().value) === tidy(this.text ?? "");
  }
}

class Toggle extends Control {
  constructor(element, text) {
    super(element);
    const on = /^(true|checked|on|yes|1)$/i.test(text);
    if (!on && !/^(false|unchecked|off|no|0)$/i.test(text))
      throw new Refusal('takes "true" or "false"');
    this.wanted = on ? "checked" : "unchecked";
  }

  #state() {
    return checkOf(this.element, roleOf(this.element));
  }

  steps() {
    if (this.isDone()) return ["check"];
    if (/radio$/.test(roleOf(this.element)) && this.wanted === "unchecked")
      throw new Refusal("cannot be unchecked; check another of its group");
    // A click on a mixed checkbox gives the opposite of the state that it hides.
    const twice =
      this.#state() === "mixed" && !!this.element.checked === (this.wanted === "checked");
    return twice ? ["click", "click", "check"] : ["click", "check"];
  }

  isDone() {
    return this.#state() === this.wanted;
  }
}

/** The value as the input would hold it. */
function sanitized(input, text) {
  const copy = document.createElement("input");
  for (const name of ["type", "min", "max", "step"])
    if (input.hasAttribute(name)) copy.setAttribute(name, input.getAttribute(name));
  copy.value = text.trim();
  const numeric = input.type === "range" && text.trim() !== "" && Number.isFinite(Number(text));
  const malformed =
    input.type === "color"
      ? !/^#[0-9a-f]{6}$/i.test(text)
      : input.type === "range"
        ? !numeric
        : text && !copy.value;
  if (malformed) throw new Refusal(`takes a value such as "${FORMATS.get(input.type)}"`);
  if (input.type === "number") return copy.value;
  const { rangeUnderflow, rangeOverflow, stepMismatch } = copy.validity;
  if (
    rangeUnderflow ||
    rangeOverflow ||
    stepMismatch ||
    (numeric && copy.valueAsNumber !== Number(text))
  ) {
    const defaults = numeric ? { min: "0", max: "100", step: "1" } : {};
    const limits = ["min", "max", "step"].map((name) => [name, input[name] || defaults[name]]);
    const said = limits.filter(([, limit]) => limit).map((pair) => pair.join(" "));
    throw new Refusal(`does not allow that value (${said.join(", ") || "whole minutes only"})`);
  }
  return copy.value;
}

/** A date, a time or a range, which arrow keys step through. */
class Stepper extends Control {
  constructor(element, text) {
    super(element);
    this.wanted = sanitized(element, text);
  }

  steps() {
    if (this.isDone()) return ["check"];
    if (!this.wanted) return ["point", "focus", "erase", "check"];
    const { type, min, max } = this.element;
    const low = type === "range" && 2 * Number(this.wanted) < Number(min || 0) + Number(max || 100);
    return [
      "point",
      "focus",
      ...(low ? ["up", "down"] : ["down", "up"]),
      type === "range" ? "check" : "plan_more",
    ];
  }

  prepare() {
    if (!this.wanted) return;
    const set = () => this.isDone() || (this.element.value = this.wanted);
    this.arm(2, set);
    // A new value makes Chromium build a date's parts anew, which would lose a key on its way.
    if (this.element.type !== "range") set();
  }

  /** Arrow keys do nothing in a part that `min` and `max` leave no choice in, so try the next. */
  moreSteps() {
    if (world.unheard !== this.element || ++world.parts === PARTS_MAX) return ["check"];
    this.prepare();
    return ["right", "down", "up", "plan_more"];
  }

  isDone() {
    return this.element.value === this.wanted;
  }
}

/** Only Chromium's own picker takes input for a colour, so a script sets it. */
class Colour extends Stepper {
  steps() {
    return ["point", "focus", "check"];
  }

  prepare() {
    this.element.value = this.wanted;
    for (const type of ["input", "change"])
      this.element.dispatchEvent(new Event(type, { bubbles: true, composed: type === "input" }));
  }
}

function optionFor(select, wanted) {
  const options = [...select.options];
  const label = tidy(wanted);
  const tests = [
    (option) => option.value === wanted,
    (option) => tidy(option.label) === label,
    (option) => tidy(option.label).toLowerCase() === label.toLowerCase(),
  ];
  const usable = (option) =>
    !option.matches(":disabled") && getComputedStyle(option).display !== "none";
  const matches = tests.flatMap((test) => options.filter(test));
  const found = matches.find(usable) ?? matches.find(({ selected }) => selected);
  if (found) return found;
  if (matches.length) throw new Refusal(`does not let "${cut(wanted)}" be chosen`);
  const labels = options.filter(usable).map((option) => `"${tidy(option.label)}"`);
  const more = labels.length > OPTIONS_QUOTED_MAX ? " and more" : "";
  const known = labels.slice(0, OPTIONS_QUOTED_MAX).join(", ") || "none";
  throw new Refusal(`has no option "${cut(wanted)}"; it has ${known}${more}`);
}

class List extends Control {
  constructor(element, values) {
    super(element);
    this.wanted = [...new Set(values.map((value) => optionFor(element, value)))];
    if (!element.multiple && this.wanted.length !== 1) throw new Refusal("takes exactly one value");
  }

  steps() {
    const { multiple, size, selectedOptions } = this.element;
    const on = (name) => (option) => ({ name, part: numberOf(option) });
    if (this.isDone()) return ["check"];
    if (multiple || size > 1) {
      const [first, ...rest] = this.wanted;
      const clicks = first
        ? [on("click")(first), ...rest.map(on("control_click"))]
        : [...selectedOptions].map(on("control_click"));
      return [...clicks, "check"];
    }
    // A list that the page styles is drawn in the page, and an arrow key only opens it.
    if (getComputedStyle(this.element).appearance === "base-select")
      return [
        ...(this.element.matches(":open") ? [] : ["click"]),
        on("click")(this.wanted[0]),
        "check",
      ];
    return [
      ...(this.element.matches(":open") ? ["escape"] : []),
      "point",
      "focus",
      "down",
      "check",
    ];
  }

  prepare() {
    this.arm(1, () => (this.element.selectedIndex = this.wanted[0].index - 1));
  }

  isDone() {
    const { length } = this.element.selectedOptions;
    return length === this.wanted.length && this.wanted.every(({ selected }) => selected);
  }

  result() {
    const values = [...this.element.selectedOptions].map(({ label }) => tidy(label));
    return { values, value: values.join(", ") };
  }
}

/** A label or its text stands for its control, and a wrapper with a field's role for the one field in it. */
export function fieldOf(element) {
  if (isCodeEditor(element)) return element;
  const label = !CONTROL_ROLES.has(roleOf(element)) && closestOf(element, "label");
  if (label) return label.control ?? element;
  const wraps = /box$|spinbutton/.test(roleOf(element)) && !element.isContentEditable;
  const inner = wraps ? element.querySelectorAll("input:not([type=hidden]), textarea") : [];
  return inner.length === 1 ? inner[0] : element;
}

/** The request has `values`, or `text`, or neither for a secret. */
export function controlOf(element, { text, values }) {
  const type = element instanceof HTMLInputElement ? element.type : "";
  const typed =
    /^(text|search|url|tel|email|password|number)$/.test(type) ||
    element instanceof HTMLTextAreaElement ||
    membersOf(element).isContentEditable;
  if (element instanceof HTMLSelectElement && (values || text !== undefined))
    return new List(element, values ?? [text]);
  if (values) throw new Refusal("is not a <select>; click it, and then click the option");
  if (isCodeEditor(element)) return new CodeEditor(element, text);
  if (element instanceof HTMLIFrameElement)
    throw new Refusal("is a frame; fill the field that the outline lists within it");
  if (typed) return new TextField(element, text);
  if (text === undefined) throw new Refusal("is not a text field, so it takes no secret");
  if (checkOf(element, roleOf(element))) return new Toggle(element, text);
  if (FORMATS.has(type)) return new (type === "color" ? Colour : Stepper)(element, text);
  if (type === "file") throw new Refusal("takes files; use upload");
  throw new Refusal("is not a field that can be filled; click it, or use the keyboard");
}
