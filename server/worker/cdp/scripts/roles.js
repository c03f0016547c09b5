// An element's role, spelt as in Chromium's accessibility tree.

import { attributeOf, hasAttribute, membersOf, tagOf } from "./members.js";

const words = (text) => new Set(text.trim().split(/\s+/));

/** These take input, so they are listed even without a name. */
export const CONTROL_ROLES = words(`
  button checkbox combobox link listbox menuitem menuitemcheckbox menuitemradio option radio
  searchbox slider spinbutton switch tab textbox treeitem ColorWell Date DateTime
  DisclosureTriangle InputTime`);

export const CHECKABLE_ROLES = words("checkbox menuitemcheckbox menuitemradio radio switch");
export const RANGE_ROLES = words("meter progressbar scrollbar slider spinbutton");
export const CELL_ROLES = words("cell columnheader gridcell rowheader");

export const ROLES_NAMED_BY_CONTENTS = words(`
  button cell checkbox columnheader gridcell heading link menuitem menuitemcheckbox menuitemradio
  option radio rowheader switch tab term tooltip treeitem DisclosureTriangle`);

/** These hold too much to be a part of an ancestor's name. */
export const CONTAINER_ROLES = words(`
  alertdialog application article banner complementary contentinfo dialog document feed form grid
  main menu menubar navigation radiogroup search tablist tabpanel toolbar tree treegrid`);

const ARIA_ROLES = new Set([
  ...[...CONTROL_ROLES].filter((role) => role === role.toLowerCase()),
  ...RANGE_ROLES,
  ...CELL_ROLES,
  ...CONTAINER_ROLES,
  ...words(`
    alert blockquote caption code definition deletion emphasis figure generic group heading image
    insertion list listitem log mark marquee math none note paragraph region row rowgroup separator
    status strong subscript superscript table term time timer tooltip`),
]);

const SYNONYMS = new Map(Object.entries({ img: "image", presentation: "none", directory: "list" }));

const ELEMENT_ROLES = new Map(
  Object.entries({
    abbr: "Abbr", address: "group", article: "article", aside: "complementary", audio: "Audio",
    blockquote: "blockquote", button: "button", canvas: "Canvas", caption: "caption", code: "code",
    dd: "definition", del: "deletion", details: "group", dfn: "term", dialog: "dialog",
    dl: "DescriptionList", dt: "term", em: "emphasis", fieldset: "group", figure: "figure",
    footer: "contentinfo", form: "form", h1: "heading", h2: "heading", h3: "heading",
    h4: "heading", h5: "heading", h6: "heading", header: "banner", hr: "separator",
    ins: "insertion", label: "LabelText", li: "listitem", main: "main", mark: "mark", math: "math",
    menu: "list", meter: "meter", nav: "navigation", ol: "list", optgroup: "group",
    option: "option", output: "status", p: "paragraph", progress: "progressbar", search: "search",
    section: "region", strong: "strong", summary: "DisclosureTriangle", svg: "image",
    table: "table", textarea: "textbox", time: "time", tr: "row", ul: "list", video: "Video",
  }),
);

const INPUT_ROLES = new Map(
  Object.entries({
    button: "button", checkbox: "checkbox", color: "ColorWell", date: "Date",
    "datetime-local": "DateTime", file: "button", image: "button", month: "DateTime",
    number: "spinbutton", radio: "radio", range: "slider", reset: "button", search: "searchbox",
    submit: "button", time: "InputTime", week: "DateTime",
  }),
);

export function isEditingHost(element) {
  const { isContentEditable, parentElement } = membersOf(element);
  return isContentEditable === true && !membersOf(parentElement)?.isContentEditable;
}

/** CodeMirror 5 and Ace draw their text themselves, and take keys in a text area that they hide. */
export function isCodeEditor(element) {
  const { localName, classList } = membersOf(element);
  if (localName !== "div" && localName !== "pre") return false;
  return classList.contains("CodeMirror") || classList.contains("ace_editor");
}

export function isToggle(element) {
  return element instanceof HTMLInputElement && /^(checkbox|radio)$/.test(element.type);
}

function cellRole(cell) {
  const table = cell.closest("table")?.getAttribute("role") ?? "";
  if (/^(none|presentation)$/.test(table)) return "generic";
  if (cell.localName === "td") return /grid$/.test(table) ? "gridcell" : "cell";
  if (cell.scope) return cell.scope.startsWith("row") ? "rowheader" : "columnheader";
  const neighbours = [cell.previousElementSibling, cell.nextElementSibling];
  const amongData = neighbours.some((other) => other?.localName === "td" && other.hasChildNodes());
  return amongData ? "rowheader" : "columnheader";
}

function nativeRole(element) {
  switch (tagOf(element)) {
    case "a":
      return element.matches(":any-link, [onclick]") ? "link" : "generic";
    case "img":
      return element.getAttribute("alt") === "" && !element.title ? "none" : "image";
    case "input": {
      const role = INPUT_ROLES.get(element.type) ?? "textbox";
      return element.list && /box$|spinbutton/.test(role) ? "combobox" : role;
    }
    case "select":
      return element.multiple || element.size > 1 ? "listbox" : "combobox";
    case "td":
    case "th":
      return cellRole(element);
    default:
      if (hasAttribute(element, "contenteditable") && isEditingHost(element)) return "textbox";
      if (isCodeEditor(element)) return "textbox";
      if (element === document.body && isEditingHost(document.documentElement)) return "textbox";
      return ELEMENT_ROLES.get(tagOf(element)) ?? "generic";
  }
}

export function roleOf(element) {
  const given = (attributeOf(element, "role")?.toLowerCase().split(/\s+/) ?? [])
    .map((role) => SYNONYMS.get(role) ?? role)
    .find((role) => ARIA_ROLES.has(role) || /^(doc|graphics)-[a-z]+$/.test(role));
  // What takes the focus or has a label cannot give up its role.
  if (given === "none" && (membersOf(element).tabIndex >= 0 || hasAttribute(element, "aria-label")))
    return nativeRole(element);
  return /^doc-(backlink|biblioref|glossref|noteref)$/.test(given ?? "")
    ? "link"
    : (given ?? nativeRole(element));
}
