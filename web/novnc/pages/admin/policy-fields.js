// Fields that each edit one member of a policy's document, in place. A member that nobody edits is
// never written, so the form keeps whatever it cannot show. Judging a value is left to the checker.

import { h } from "../../lib/dom.js";
import { checkbox, field, select } from "../../parts/controls.js";
import { literalInput, wordsOf } from "./pieces.js";

/** @typedef {{label: string, input: HTMLElement, element: HTMLElement}} Field */
/** @typedef {(key: string, label: string, placeholder?: string, about?: string) => Field} TextField */

/**
 * Makes the fields for one object of a document.
 * @param {Record<string, any>} object
 * @param {() => void} onChange
 */
export function fieldsOf(object, onChange) {
  /** @type {(key: string, value: unknown) => void} */
  function set(key, value) {
    if (value === undefined) delete object[key];
    else object[key] = value;
    onChange();
  }

  /** @type {(parse: (text: string) => unknown) => TextField} */
  const typed = (parse) => (key, label, placeholder, about) => {
    const value = [object[key] ?? []].flat().join(", ");
    const input = literalInput({ value, placeholder });
    input.oninput = () => set(key, input.value.trim() ? parse(input.value.trim()) : undefined);
    return { label, input, element: field(label, input, about) };
  };

  return {
    text: typed((text) => text),
    number: typed((text) => (/^\d{1,15}$/.test(text) ? Number(text) : text)),
    list: typed(wordsOf),

    /**
     * @param {string} key
     * @param {string} label
     * @param {[value: string, label: string][]} options the first is the default; "" is no value
     * @returns {Field}
     */
    choice(key, label, options) {
      const value = String(object[key] ?? options[0][0]).toLowerCase();
      const isKnown = options.some(([known]) => known === value);
      const input = select(isKnown ? options : [...options, [value, value]]);
      input.value = value;
      input.onchange = () => set(key, input.value || undefined);
      return { label, input, element: field(label, input) };
    },

    /**
     * @param {string} key
     * @param {string} label
     * @param {boolean} fallback
     * @returns {Field}
     */
    flag(key, label, fallback) {
      const { input, element } = checkbox(label, { checked: Boolean(object[key] ?? fallback) });
      const isOmitted = !(key in object);
      input.onchange = () =>
        set(key, isOmitted && input.checked === fallback ? undefined : input.checked);
      return { label, input, element };
    },

    /**
     * A list with a checkbox for each of `names`, and for whatever else it holds.
     * @param {string} key
     * @param {string} label
     * @param {string[]} names
     * @param {string} none
     * @returns {Field}
     */
    some(key, label, names, none) {
      const chosen = () => /** @type {unknown[]} */ (object[key] ?? []);
      const boxes = [...new Set([...names, ...chosen()])].map((name) => {
        const text = names.includes(String(name)) ? `${name}` : `${name} (not stored)`;
        const { input, element } = checkbox(text, { checked: chosen().includes(name) });
        input.onchange = () =>
          set(key, input.checked ? [...chosen(), name] : chosen().filter((each) => each !== name));
        return element;
      });
      const element = h(
        "fieldset",
        { class: "choices" },
        h("legend", {}, label),
        ...boxes,
        boxes.length === 0 && h("p", { class: "hint" }, none),
      );
      return { label, input: element, element };
    },
  };
}
