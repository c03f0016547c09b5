// Lists what is in view in one frame. It runs in Deskbox's isolated world and only reads, so the
// page can neither see nor deceive it. server/worker/cdp/outline.c reads its answer.

import { area, intersect, listed, mapRect, projection, rectOf, rounded } from "./geometry.js";
import { Layout } from "./layout.js";
import { drawnText, nameOf, valueOf } from "./names.js";
import { Reach } from "./reach.js";
import { CONTROL_ROLES, roleOf } from "./roles.js";
import { statesOf } from "./states.js";
import { limitText, textMax, tidy } from "./text.js";
import { boundsOf, closedRoots, shadowOf } from "./tree.js";

/** Of the elements that the worker is asked to look into, with all of their attributes. */
const HOSTS_MAX = 4096;
const ATTRIBUTE_TEXT_MAX = 1 << 20;

const FRAMES = /^(iframe|frame|object|embed)$/;
const SHADOW_HOSTS =
  /-|^(article|aside|blockquote|body|div|footer|h[1-6]|header|main|nav|p|section|span)$/;
const PDF_VIEWER = "chrome-extension://mhjfbmdgcfjbbpaeojofohoefgiehjai";
const HOLDS_VIEWER = document.contentType === "application/pdf";

/**
 * Where this frame is on the screen. The `widget` matrix is for device pixels of the outermost
 * frame in this process, which is what Chromium measures a frame's `quad` from.
 */
function locate({ window: place, view, quad, separate }) {
  if (place) {
    const widget = new DOMMatrix().translate(place.x, place.y);
    const clip = intersect(
      rectOf(place.x, place.y, place.width, place.height),
      rectOf(0, 0, screen.width, screen.height),
    );
    return { matrix: widget.scale(devicePixelRatio), widget, page: clip, clip, covers: [] };
  }
  const outer = new DOMMatrix(view.widget);
  const matrix = outer.scale(view.zoom).multiply(projection(innerWidth, innerHeight, quad));
  return { ...view, matrix, widget: separate ? matrix.scale(1 / devicePixelRatio) : outer };
}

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

function isToggle(element) {
  return element instanceof HTMLInputElement && /^(checkbox|radio)$/.test(element.type);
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
    const { concealed, said } = box.parent;
    // The text of a date's field is already in its value.
    if (concealed || !box.opacity || box.node.getRootNode().host instanceof HTMLInputElement)
      return;
    const name = textInView(box);
    if (!name || said?.name.includes(name) || said?.value?.includes(name)) return;
    const rect = this.#place(box, false);
    if (rect) this.items.push({ role: "text", name, rect: listed(rect) });
  }

  #addElement(box) {
    const { node, parent } = box;
    const hides =
      node.getAttribute("aria-hidden") === "true" && !/^(html|body)$/.test(node.localName);
    // As in Chromium, what has the focus is never hidden.
    box.concealed =
      (parent.concealed && box !== this.reach.modal) || (hides && !node.matches(":focus-within"));
    box.disabled = parent.disabled || node.getAttribute("aria-disabled") === "true";
    box.said = parent.said;
    if (box.concealed || !box.shown) return;

    if (FRAMES.test(node.localName)) this.#addFrame(box);
    else if (node instanceof HTMLLabelElement && isToggle(node.control)) this.#addLabel(box);
    else if (node !== document.documentElement) this.#addItem(node, box);
    if (node instanceof HTMLSelectElement && !box.picker && node.matches(":open"))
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
    box.said = { role, name, ...(value && { value }), rect: listed(rect), ...states };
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
    const { widget, matrix, page } = this.view;
    const pdf = origin === PDF_VIEWER && box.node.localName === "embed";
    const view = { ...seen, page, viewer: HOLDS_VIEWER, widget: [...widget.toFloat64Array()], zoom: devicePixelRatio };
    if (pdf) view.matrix = [...matrix.toFloat64Array()];
    this.frames.push({ node: box.node, pdf, view });
  }

  /** Whether this frame is a part of a PDF viewer that has not finished starting. */
  isLoading() {
    if (HOLDS_VIEWER) return this.frames.length === 0;
    return this.view.viewer && !this.layout.boxes.some(({ node }) => node.localName === "embed");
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
    const hosts = [];
    let textLeft = ATTRIBUTE_TEXT_MAX;
    for (const { node } of this.layout.boxes) {
      if (!(node instanceof HTMLElement) || shadowOf(node) || hosts.length === HOSTS_MAX) continue;
      const composite = node instanceof HTMLInputElement && /date|time|month|week/.test(node.type);
      const player = node instanceof HTMLMediaElement && node.controls;
      if (!composite && !player && !SHADOW_HOSTS.test(node.localName)) continue;
      const size = attributeText(node);
      if (size > textLeft) continue;
      textLeft -= size;
      hosts.push(node);
    }
    return hosts;
  }
}

function attributeText(element) {
  const size = (sum, name) => sum + name.length + element.getAttribute(name)?.length;
  return element.getAttributeNames().reduce(size, 0) || 0;
}

/** The new node comes before the others, so that its id is the highest that Chromium had given. */
export function main(request, ...roots) {
  limitText(request.max_text);
  for (const root of roots) closedRoots.set(root.host, root);
  const outline = new Outline(locate(request), request.max_items);
  const frames = outline.frames.slice(0, request.max_frames + 1);
  const report = {
    items: outline.items,
    truncated: outline.layout.truncated,
    frames: frames.map(({ pdf, view }) => ({ pdf, view })),
    loading: outline.isLoading(),
    dropdown: outline.describeDropdown(),
  };
  return [
    JSON.stringify(report),
    new Text(),
    frames.map(({ node }) => node),
    outline.possibleHosts(),
  ];
}
