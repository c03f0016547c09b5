// A whole document as a short tree: its controls, its text, and what groups them. Elements that
// only arrange or style others are left out, and their texts are joined.

import { FRAMES } from "./answer.js";
import { detailsOf } from "./items.js";
import { attributeOf, fitsSelector, hasAttribute, membersOf, tagOf } from "./members.js";
import { drawnText, nameOf, valueOf } from "./names.js";
import { CELL_ROLES, CONTAINER_ROLES, CONTROL_ROLES, isToggle, roleOf } from "./roles.js";
import { statesOf } from "./states.js";
import { cut, tidy } from "./text.js";
import { Walk, isInline, isTransparent, isTuckedAway } from "./walk.js";

/** Of a closed <select>, unless it is the element that was asked for. */
const OPTIONS_MAX = 25;

/**
 * A group of more items is never replaced by its only child. So a walk that stops this far past an
 * item has given it the same place as a whole walk would.
 */
const MERGED_ITEMS_MAX = 200;

/** These say nothing that their text does not. */
const PLAIN_ROLES =
  /^(generic|none|paragraph|code|emphasis|strong|mark|time|subscript|superscript|insertion|Abbr|LabelText|caption|rowgroup|separator|DescriptionList)$/;
/** Without a name, these are listed only if they hold several items together. */
const GROUPING_ROLES = /^(list|listitem|group|region|figure|definition|blockquote|table|row)$/;
const FIELD_ROLES = /^(textbox|searchbox)$/;

function isFileInput(element) {
  return element instanceof HTMLInputElement && element.type === "file";
}

function isReplaced(control) {
  return control.ariaHidden === "true" || isTuckedAway(control, getComputedStyle(control));
}

/** Whether a page has made something of its own to be clicked. */
function looksClickable(element, style, context) {
  if (context.inControl || /^(html|body|label)$/.test(tagOf(element))) return false;
  return (style.cursor === "pointer" && !context.pointer) || hasAttribute(element, "onclick");
}

export class Structure {
  walk = new Walk();
  /** Each node has its `item`, with the `element`, and its `children`. */
  top = { children: new Array() };
  /** The text since the last item or the last edge of a block. */
  #run;
  #listed = new Set();
  #count = 0;

  /** It may stop once it has the first `wanted` items. */
  constructor(root, wanted = Infinity) {
    this.root = root;
    this.wanted = wanted;
    const context = { parent: this.top, block: root, said: "" };
    if (root) this.#addElement(root, getComputedStyle(root), context);
    this.#endRun();
  }

  #list(parent, item, children = new Array()) {
    parent.children.push({ item, children });
    if (++this.#count > this.wanted + MERGED_ITEMS_MAX) this.walk.stop();
  }

  #addText(node, style, context) {
    if (!context.visible || (!this.#run && !/\S/.test(node.data))) return;
    const element = node.parentElement ?? context.block;
    this.#run ??= { text: "", element, context };
    if (this.#run.element !== element && /\S/.test(node.data)) this.#run.element = context.block;
    this.#run.text += drawnText(cut(node.data, 8), style);
  }

  /** `said` is the name of the item around the text, which is not repeated. */
  #endRun() {
    if (!this.#run) return;
    const { text, element, context } = this.#run;
    const name = tidy(text);
    this.#run = undefined;
    if (!context.said.includes(name)) this.#list(context.parent, { role: "text", name, element });
  }

  #addChildren(element, style, context) {
    this.walk.children(element, style, (node, own) => {
      if (node instanceof Text) this.#addText(node, own, context);
      else this.#addElement(node, own, context);
    });
  }

  #addElement(element, style, outer) {
    // A file input is usually hidden behind a button of the page's own, and still takes files.
    const unseen = style.display === "none" || style.visibility !== "visible";
    if (isFileInput(element) && (unseen || isTuckedAway(element, style)))
      return this.#addItem(element, "button", style, outer, { hidden: true });
    if (style.display === "none" || hasAttribute(element, "inert")) return;
    const concealed = attributeOf(element, "aria-hidden") === "true" && element !== document.body;
    if (concealed && !fitsSelector(element, ":focus-within")) return;
    const role = roleOf(element);
    const isControl = CONTROL_ROLES.has(role);
    if (!isToggle(element) && isTuckedAway(element, style)) return;

    const transparent = outer.transparent || isTransparent(element, style);
    const context = {
      ...outer,
      transparent,
      visible: !unseen && !transparent,
      pointer: style.cursor === "pointer",
      disabled: outer.disabled || attributeOf(element, "aria-disabled") === "true",
    };
    const clickable = !isControl && looksClickable(element, style, outer);
    const labelled = hasAttribute(element, "aria-label") && role !== "none";
    if (unseen || (transparent && !isControl)) this.#addContents(element, style, context);
    else if (FRAMES.test(tagOf(element))) this.#addFrame(element, context);
    else if (element instanceof HTMLLabelElement) this.#addLabel(element, style, context);
    else if (PLAIN_ROLES.test(role) && !clickable && !labelled)
      this.#addContents(element, style, context);
    else this.#addItem(element, role, style, context, clickable ? { clickable } : {});
  }

  #addContents(element, style, context) {
    if (tagOf(element) === "br" && this.#run) this.#run.text += " ";
    if (isInline(style)) return this.#addChildren(element, style, context);
    this.#endRun();
    this.#addChildren(element, style, { ...context, block: element });
    this.#endRun();
  }

  #addFrame(element, { parent }) {
    if (element.clientWidth <= 1 || element.clientHeight <= 1) return;
    this.#endRun();
    const item = { role: "Iframe", name: nameOf(element, "Iframe"), element };
    this.#list(parent, item);
  }

  /** A page that draws its own checkbox hides the real one, and its label takes the click. */
  #addLabel(label, style, context) {
    const { control } = label;
    const shown = control?.checkVisibility({ visibilityProperty: true });
    if (isToggle(control) && !shown) this.#addItem(control, roleOf(control), style, context, {});
    // A list that the page draws in place of a <select> seldom has its label for a name.
    const listed = isToggle(control) || (shown && !isReplaced(control));
    this.#endRun();
    const said = listed ? nameOf(control, roleOf(control)) : context.said;
    this.#addChildren(label, style, { ...context, block: label, said });
    this.#endRun();
  }

  #addItem(element, role, style, context, more) {
    if (this.#listed.has(element)) return;
    this.#listed.add(element);
    const isControl = CONTROL_ROLES.has(role);
    // A cell's or a row's contents are listed, and would only be repeated in its name.
    const tabular = (CELL_ROLES.has(role) || role === "row") && !membersOf(element).ariaLabel;
    const name = tabular ? "" : nameOf(element, role);
    const value = valueOf(element, role) || undefined;
    const states = statesOf(element, role, isControl && context.disabled);
    const item = {
      role,
      name,
      value,
      ...detailsOf(element, role, name),
      ...states,
      ...more,
      element,
    };
    const node = { item, children: new Array() };

    this.#endRun();
    const before = this.#count;
    const inControl = context.inControl || (isControl && role !== "treeitem");
    const said = name ? `${name} ${value ?? ""}` : context.said;
    const inner = { ...context, parent: node, block: element, said, inControl };
    if (element instanceof HTMLSelectElement) this.#addOptions(element, node);
    else if (!FIELD_ROLES.test(role)) this.#addChildren(element, style, inner);
    this.#endRun();
    if (isControl || element === this.root) this.#list(context.parent, item, node.children);
    else this.#settle(node, context, this.#count - before);
  }

  #addOptions(select, node) {
    const options = [...select.options].filter((option) => !option.hidden);
    const most = select === this.root ? Infinity : OPTIONS_MAX;
    if (options.length > most) node.item.omitted = options.length - most;
    for (const element of options.slice(0, most)) {
      const name = tidy(element.label);
      const item = { role: "option", name, ...statesOf(element, "option", false), element };
      this.#list(node, item);
    }
  }

  /** Lists something that is no control in as few items as will say the same. */
  #settle({ item, children }, { parent, said }, size) {
    const isCell = CELL_ROLES.has(item.role);
    const only =
      children.length === 1 && !item.name && size <= MERGED_ITEMS_MAX ? children[0] : undefined;
    const repeats = said.includes(item.name) && !item.value && !item.clickable && !isCell;
    if (only?.item.role === "text" && !CONTAINER_ROLES.has(item.role) && item.role !== "list") {
      item.name = only.item.name;
      parent.children.push({ item, children: [] });
    } else if (only && !item.clickable && (isCell || GROUPING_ROLES.test(item.role))) {
      parent.children.push(only);
    } else if (children.length || !repeats || item.role === "Canvas" || item.role === "Video") {
      this.#list(parent, item, children);
    }
  }

  /** In document order. */
  items() {
    const items = new Array();
    const add = ({ item, children }, depth) => {
      item.depth = depth;
      items.push(item);
      for (const child of children) add(child, depth + 1);
    };
    for (const node of this.top.children) add(node, 0);
    return items;
  }
}

/** All but the topmost modal dialog is inert, and its backdrop takes every other click. */
export function usableRoot() {
  const modals = [...document.querySelectorAll("dialog:modal")];
  const focused = modals.findLast((modal) => fitsSelector(modal, ":focus-within"));
  return focused ?? modals.at(-1) ?? document.documentElement;
}
