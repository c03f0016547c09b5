// Lists what is in view in one frame. It runs in Deskbox's isolated world and only reads, so the
// page can neither see nor deceive it. server/worker/cdp/outline.c reads its answer.

import { FRAMES, HOLDS_VIEWER, SHADOW_HOSTS, answer, noteRoots } from "./answer.js";
import { area, intersect, listed, mapRect, rectOf, rounded } from "./geometry.js";
import { detailsOf, narrow, numbered } from "./items.js";
import { Layout } from "./layout.js";
import { attributeOf, fitsSelector, tagOf } from "./members.js";
import { drawnText, nameOf, valueOf } from "./names.js";
import { Reach } from "./reach.js";
import { CONTROL_ROLES, isToggle, roleOf } from "./roles.js";
import { locate, viewWithin } from "./screen.js";
import { statesOf } from "./states.js";
import { limitText, textMax, tidy } from "./text.js";
import { boundsOf } from "./tree.js";

const PDF_VIEWER = "chrome-extension://mhjfbmdgcfjbbpaeojofohoefgiehjai";

/** A long text begins at its first line in view. */
function textInView({ node, rect, clip, style }) {
  let [start, end] = [0, node.length];
  while (node.length > textMax && rect.top < clip.top && start < end) {
    const middle = (start + end) >> 1;
    if (boundsOf(node, middle, Math.min(node.length, middle + 2)).bottom > clip.top + 1)
      end = middle;
    else start = middle + 1;
  }
  return tidy(drawnText(node.substringData(start, 8 * textMax), style));
}

class Outline {
  items = new Array();
  frames = new Array();
  /** The <select> whose list is open in a window of its own. */
  dropdown;
  #places = new Map();
  #labelled = new Set();

  constructor(view, maxItems) {
    const { width = innerWidth, height = innerHeight } = visualViewport ?? {};
    const visible = intersect(
      rectOf(0, 0, width, height),
      mapRect(view.matrix.inverse(), view.clip),
    );
    this.view = view;
    this.layout = new Layout(visible);
    this.reach = new Reach(this.layout, view);
    for (const box of this.layout.boxes) {
      if (this.items.length > maxItems) break;
      if (box.node instanceof Text) this.#addText(box);
      else this.#addElement(box);
    }
  }

  #place(box, isControl) {
    if (!this.#places.has(box))
      this.#places.set(box, box.shown ? this.reach.place(box, isControl) : null);
    return this.#places.get(box);
  }

  /** `said` is the item of the nearest ancestor that has one. Its text is not repeated. */
  #addText(box) {
    const { concealed, said, level: depth, inControl, node: element } = box.parent;
    // The text of a date's field is already in its value.
    if (concealed || !box.opacity || box.node.getRootNode().host instanceof HTMLInputElement)
      return;
    const name = textInView(box);
    if (!name || said?.name.includes(name) || said?.value?.includes(name)) return;
    const rect = this.#place(box, false);
    const clickable = !inControl && box.style.cursor === "pointer";
    if (rect)
      this.items.push({ role: "text", name, rect: listed(rect), clickable, depth, element });
  }

  #addElement(box) {
    const { node, parent } = box;
    const hides = attributeOf(node, "aria-hidden") === "true" && !/^(html|body)$/.test(tagOf(node));
    // As in Chromium, what has the focus is never hidden.
    box.concealed =
      (parent.concealed && box !== this.reach.modal) ||
      (hides && !fitsSelector(node, ":focus-within"));
    box.disabled = parent.disabled || attributeOf(node, "aria-disabled") === "true";
    box.said = parent.said;
    box.level = parent.level ?? 0;
    box.inControl = parent.inControl;
    if (box.concealed || !box.shown) return;

    if (FRAMES.test(tagOf(node))) this.#addFrame(box);
    else if (node instanceof HTMLLabelElement && isToggle(node.control)) this.#addLabel(box);
    else if (node !== document.documentElement) this.#addItem(node, box);
    if (node instanceof HTMLSelectElement && !box.picker && fitsSelector(node, ":open"))
      this.dropdown = box;
  }

  #addItem(element, box) {
    const role = roleOf(element);
    const isControl = CONTROL_ROLES.has(role);
    // A transparent control still works, and often lies over a picture of itself.
    if (role === "none" || (!isControl && !box.opacity)) return;
    if (area(box.rect) && !area(intersect(box.rect, box.clip))) return;
    const [name, value] = [nameOf(element, role), valueOf(element, role)];
    const rect = (isControl || name || value) && this.#place(box, isControl);
    if (!rect) return;
    const states = statesOf(element, role, isControl && box.disabled);
    const details = { ...detailsOf(element, role, name), depth: box.level++, element };
    box.said = { role, name, ...(value && { value }), rect: listed(rect), ...states, ...details };
    box.inControl ||= isControl;
    this.items.push(box.said);
  }

  /** A page that draws its own checkbox hides the real one, and its label takes the click. */
  #addLabel(box) {
    const { control } = box.node;
    const own = this.layout.boxOf.get(control);
    if (own && this.#place(own, true)) box.said = { name: nameOf(control, roleOf(control)) };
    else if (!this.#labelled.has(control)) this.#addItem(control, box);
    this.#labelled.add(control);
  }

  #addFrame(box) {
    const seen = box.opacity && this.reach.viewOf(box);
    if (!seen) return;
    const pdf = origin === PDF_VIEWER && tagOf(box.node) === "embed";
    const view = { ...seen, ...viewWithin(this.view), viewer: HOLDS_VIEWER };
    if (pdf) view.matrix = [...this.view.matrix.toFloat64Array()];
    this.frames.push({ node: box.node, pdf, view });
  }

  /** Whether this frame is a part of a PDF viewer that has not finished starting. */
  isLoading() {
    if (HOLDS_VIEWER) return this.frames.length === 0;
    return this.view.viewer && !this.layout.boxes.some(({ node }) => tagOf(node) === "embed");
  }

  /** What the worker needs to find the open list's window, and its chosen option. */
  describeDropdown() {
    if (!this.dropdown) return undefined;
    const { node, rect, style } = this.dropdown;
    const { availLeft, availTop, availWidth, availHeight } = /** @type {any} */ (screen);
    const entries = node.querySelectorAll("option, optgroup, hr");
    return {
      anchor: listed(rounded(mapRect(this.view.matrix, rect))),
      screen: [availLeft, availTop, availWidth, availHeight],
      page: listed(rounded(this.view.page)),
      rtl: style.direction === "rtl",
      entries: entries.length,
      selected: Array.prototype.indexOf.call(entries, node.options[node.selectedIndex]),
      last_document: Reflect.get(globalThis, "dropdownDocument"),
    };
  }

  /** The elements that may have a closed shadow tree, or one of Chromium's with controls in it. */
  possibleHosts() {
    const mayHost = (node) =>
      (node instanceof HTMLInputElement && /date|time|month|week/.test(node.type)) ||
      (node instanceof HTMLMediaElement && node.controls) ||
      (node instanceof Element && SHADOW_HOSTS.test(tagOf(node)));
    return this.layout.boxes.map(({ node }) => node).filter(mayHost);
  }
}

export function main(request, ...roots) {
  limitText(request.max_text);
  noteRoots(roots);
  const outline = new Outline(locate(request), request.max_items);
  const withoutElement = (item) => ({ ...item, element: undefined });
  const report = {
    items: narrow(outline.items, request).map(request.for_record ? withoutElement : numbered),
    truncated: outline.layout.truncated || outline.items.length > request.max_items,
    loading: outline.isLoading(),
    dropdown: outline.describeDropdown(),
  };
  const frames = outline.frames.filter(({ pdf }) => !pdf || request.filter !== "interactive");
  return answer(request, report, frames, outline.possibleHosts());
}
