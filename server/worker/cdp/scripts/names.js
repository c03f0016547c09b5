// Names and values, after the W3C's accessible name computation. Chromium gives its own only
// once it has built the accessibility tree of the whole document.

import { attributeOf, closestOf, membersOf, tagOf } from "./members.js";
import { CELL_ROLES, CHECKABLE_ROLES, CONTAINER_ROLES, RANGE_ROLES } from "./roles.js";
import { ROLES_NAMED_BY_CONTENTS, isCodeEditor, isEditingHost, roleOf } from "./roles.js";
import { isLarge } from "./search.js";
import { cut, textMax, tidy } from "./text.js";
import { childrenOf } from "./tree.js";

/** How many nodes are read for one name or value. */
const NAME_NODES_MAX = 400;
const BULLET = "\u2022";

const BUTTON_TEXTS = new Map(Object.entries({ submit: "Submit", image: "Submit", reset: "Reset" }));
const CAPTIONS = new Map(Object.entries({ fieldset: "legend", table: "caption" }));

function masks(style) {
  return style.webkitTextSecurity !== "none";
}

/** Text as a style draws it. */
export function drawnText(text, style) {
  if (masks(style)) return BULLET.repeat(Math.min(text.length, textMax));
  switch (style.textTransform) {
    case "uppercase":
      return text.toUpperCase();
    case "lowercase":
      return text.toLowerCase();
    case "capitalize":
      return text.replace(/(?<![\p{L}\p{N}'\u2019])\p{Ll}/gu, (letter) => letter.toUpperCase());
    default:
      return text;
  }
}

/** The strings in the `content` of ::before or ::after, or in its alternative text. */
function generatedText(element, which) {
  const style = getComputedStyle(element, which);
  if (!style.content.includes('"') || style.display === "none") return "";
  if (style.visibility !== "visible") return "";
  let text = "";
  for (const [token, string] of style.content.matchAll(
    /[\w-]+\((?:"(?:\\.|[^"\\])*"|[^)"])*\)|"((?:\\.|[^"\\])*)"|\//g,
  ))
    text = token === "/" ? "" : text + (string ?? "");
  text = text.replace(/\\(?:[0-9a-f]{1,6} ?|(.))/g, (_, character) => character ?? " ");
  return style.display === "inline" ? drawnText(text, style) : ` ${drawnText(text, style)} `;
}

// Reading `labels` would search the whole document for each control.
const labelsByRoot = new Map();

function labelsOf(control) {
  if (!("labels" in membersOf(control))) return [];
  const root = control.getRootNode();
  const isOwn = (label) => label instanceof HTMLLabelElement && label.control === control;
  const wrapper = control.closest("label");
  const beside = [wrapper, control.previousElementSibling, control.nextElementSibling];
  // Even one search is slow in a large tree, so there a label next to the control is enough.
  if (beside.some(isOwn) && isLarge(root)) return beside.filter(isOwn);
  if (control.id && !labelsByRoot.has(root)) {
    const byId = new Map();
    for (const label of root.querySelectorAll("label[for]")) {
      if (!byId.has(label.htmlFor)) byId.set(label.htmlFor, []);
      byId.get(label.htmlFor).push(label);
    }
    labelsByRoot.set(root, byId);
  }
  const labels = [wrapper, ...(labelsByRoot.get(root)?.get(control.id) ?? [])];
  return [...new Set(labels)].filter(isOwn);
}

/** One name's walk, which reads no node twice. */
class Naming {
  #seen = new Set();
  #nodesLeft = NAME_NODES_MAX;

  constructor(element) {
    this.#seen.add(element);
  }

  /** The name that the page gives an element, apart from its contents and its tooltip. */
  given(element, referred) {
    const sources = referred ? [] : (membersOf(element).ariaLabelledByElements ?? []);
    if (sources.includes(element)) this.#seen.delete(element);
    return (
      this.#joined(sources, true) ||
      tidy(attributeOf(element, "aria-label") ?? "") ||
      this.#joined(labelsOf(element), referred) ||
      tidy(this.#native(element, referred) ?? "")
    );
  }

  #joined(elements, referred) {
    const read = (source) =>
      this.#part(source, { referred, hidden: !membersOf(source).checkVisibility() });
    return tidy(elements.slice(0, NAME_NODES_MAX).map(read).join(" "));
  }

  #native(element, referred) {
    const { localName, type } = membersOf(element);
    if (localName === "input") {
      if (type === "file") return element.multiple ? "Choose Files" : "Choose File";
      if (type !== "button" && !BUTTON_TEXTS.has(type)) return "";
      const picture = type === "image" && (element.alt || element.value || element.title);
      return picture || (element.getAttribute("value") ?? BUTTON_TEXTS.get(type));
    }
    if (localName === "img") return element.alt;
    if (localName === "option" || localName === "optgroup") return element.label;
    if (element instanceof SVGElement) return firstChildNamed(element, "title")?.textContent;
    const caption = CAPTIONS.has(localName) && firstChildNamed(element, CAPTIONS.get(localName));
    return caption ? this.#joined([caption], referred) : "";
  }

  /** With `hidden`, what is not drawn counts too. With `plain`, only text does. */
  contents(element, how) {
    const style = getComputedStyle(element);
    const drawn = how.hidden || style.visibility === "visible";
    let text = how.plain ? "" : generatedText(element, "::before");
    for (const child of childrenOf(element)) {
      if (this.#nodesLeft-- <= 0) break;
      if (child instanceof Element) text += this.#part(child, { ...how, inner: true });
      else if (child instanceof Text && drawn) text += drawnText(cut(child.data, 8), style);
    }
    return how.plain ? text : text + generatedText(element, "::after");
  }

  /** What an element adds to the name of another. */
  #part(element, how) {
    if (this.#seen.has(element) || /^(script|style|noscript|title|desc)$/.test(tagOf(element)))
      return "";
    this.#seen.add(element);
    const { display, visibility } = getComputedStyle(element);
    const concealed = how.inner && !how.plain && attributeOf(element, "aria-hidden") === "true";
    if (!how.hidden && (display === "none" || concealed)) return "";
    if (tagOf(element) === "br") return "\n";
    const inline = display === "inline" || display === "contents";
    if (how.plain) {
      const text = this.contents(element, how);
      return inline || text.endsWith("\n") ? text : `${text}\n`;
    }

    const role = roleOf(element);
    if (how.inner && !how.referred && CONTAINER_ROLES.has(role)) return " ";
    if (how.hidden || visibility === "visible") {
      const holdsValue =
        /^(textbox|searchbox|combobox|listbox)$/.test(role) || RANGE_ROLES.has(role);
      const name = (holdsValue && valueOf(element, role)) || this.given(element, how.referred);
      if (name) return ` ${name} `;
      if (/^(select|textarea)$/.test(tagOf(element))) return " ";
    }
    const text = this.contents(element, how);
    const tooltip = role !== "generic" && role !== "none" && attributeOf(element, "title");
    if (tooltip && !tidy(text)) return ` ${tooltip} `;
    return inline ? text : ` ${text} `;
  }
}

function firstChildNamed(element, name) {
  const first = element.firstElementChild;
  const second = membersOf(first)?.nextElementSibling;
  return [first, second].find((child) => child && tagOf(child) === name);
}

function isNamedByContents(element, role) {
  // A cell that lays out a part of the page would take all of that for its name.
  if (CELL_ROLES.has(role)) return !membersOf(element).querySelector("table, form, h1, h2, h3");
  if (role === "row") return closestOf(element, "[role$=grid]") !== null;
  return ROLES_NAMED_BY_CONTENTS.has(role);
}

export function nameOf(element, role) {
  const naming = new Naming(element);
  const attribute = (name) => tidy(attributeOf(element, name) ?? "");
  return (
    naming.given(element, false) ||
    (isNamedByContents(element, role) && tidy(naming.contents(element, {}))) ||
    attribute("title") ||
    attribute("placeholder") ||
    attribute("aria-placeholder")
  );
}

/** "checked", "unchecked" or "mixed", or undefined for what cannot be checked. */
export function checkOf(element, role) {
  if (element instanceof HTMLInputElement && /^(checkbox|radio)$/.test(element.type)) {
    if (element.indeterminate && element.type === "checkbox") return "mixed";
    return element.checked ? "checked" : "unchecked";
  }
  const state = attributeOf(element, "aria-checked")?.toLowerCase();
  if (!CHECKABLE_ROLES.has(role) && !(state && /^(option|treeitem)$/.test(role))) return undefined;
  return state === "true" ? "checked" : state === "mixed" ? "mixed" : "unchecked";
}

function fieldValue(field) {
  if (field.type === "file")
    return [...field.files].map((file) => file.name).join(", ") || "No file chosen";
  if (field.type === "button" || BUTTON_TEXTS.has(field.type)) return "";
  const masked = field.type === "password" || masks(getComputedStyle(field));
  return masked ? BULLET.repeat(Math.min(field.value.length, textMax)) : cut(field.value);
}

/** The lines that the editor has drawn, which of a long text are those near its view. */
function codeIn(editor) {
  const lines = [...editor.querySelectorAll(".CodeMirror-code .CodeMirror-line, .ace_line")];
  return lines
    .map((line) => line.textContent.replaceAll("\u200b", "").replaceAll("\u00a0", " "))
    .join("\n");
}

/** An empty string if the element has none. */
export function valueOf(element, role) {
  const check = checkOf(element, role);
  if (check) return check;
  if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement)
    return fieldValue(element);
  if (element instanceof HTMLSelectElement)
    return role === "listbox" ? "" : tidy(element.options[element.selectedIndex]?.label ?? "");
  if (RANGE_ROLES.has(role)) {
    const known = element instanceof HTMLMeterElement || membersOf(element).position >= 0;
    return cut(attributeOf(element, "aria-valuenow") ?? (known ? String(element.value) : ""));
  }
  if (!/^(textbox|searchbox|combobox)$/.test(role)) return "";
  if (isCodeEditor(element)) return cut(codeIn(element));
  const text = new Naming(element).contents(element, { plain: true });
  return isEditingHost(element) ? cut(text.trim()) : tidy(text);
}
