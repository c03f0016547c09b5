// The boxes of a frame that are in view, in document order, with what clips and may cover them.
// Everything here is in the frame's own CSS pixels.

import { area, intersect, overlap, rectOf } from "./geometry.js";
import { fitsSelector, membersOf, tagOf } from "./members.js";
import { childrenNear, elementsAcross, isLarge, straysOf } from "./search.js";
import { boundsOf, fragmentsOf, isContent, parentOf, shadowOf } from "./tree.js";

const BOXES_MAX = 20000;
const DEPTH_MAX = 512;
const PROBES_MAX = 128;
/** A hit test takes time for each child of the longest list. This bounds their product. */
const PROBED_CHILDREN_MAX = 40000;
/** Text stays readable under a colour that is more transparent than this. */
const COVERING_ALPHA = 0.15;

const REPLACED = /^(img|video|canvas|iframe|frame|embed|object)$/;
const CHILDLESS = /^(img|canvas|iframe|frame|embed|textarea|option|progress|meter)$/;

function alphaOf(colour) {
  return Number(/(?:^rgba.*,|\/)\s*([\d.e-]+)\)$/.exec(colour)?.[1] ?? 1);
}

/** Whether a box hides what is behind it. */
export function paints(box) {
  const { style } = box;
  return (box.paints ??=
    box.opacity >= COVERING_ALPHA &&
    (alphaOf(style.backgroundColor) * box.opacity >= COVERING_ALPHA ||
      style.backgroundImage !== "none" ||
      style.backdropFilter !== "none" ||
      (!box.generated && REPLACED.test(tagOf(box.node)))));
}

function isTransformed({ transform, translate, scale, rotate }) {
  return transform !== "none" || translate !== "none" || scale !== "none" || rotate !== "none";
}

function isUpright({ transform, rotate }) {
  return rotate === "none" && /^(none|matrix\([^,]+, 0, 0,.*)$/.test(transform);
}

function containsFixed(style) {
  return (
    style.filter !== "none" ||
    style.backdropFilter !== "none" ||
    style.perspective !== "none" ||
    style.contentVisibility !== "visible" ||
    /paint|layout|strict|content/.test(style.contain) ||
    /transform|filter|perspective/.test(style.willChange)
  );
}

/** The overflow of the root, or else of the body, is that of the viewport. */
function scrollsViewport(element) {
  const root = document.documentElement;
  if (element === root) return true;
  return element === document.body && getComputedStyle(root).overflow === "visible";
}

/** What an element leaves of `clip` to its contents. */
function clipWithin({ node, style, rect, upright }, display, clip) {
  const contained = /paint|strict|content/.test(style.contain);
  if (style.overflow === "visible" && !contained) return clip;
  if (node instanceof SVGElement) return intersect(clip, rect);
  if (/^(inline|table-row.*)$/.test(display) || scrollsViewport(node)) return clip;
  if (!upright) return intersect(clip, rect);

  const sizes = membersOf(node);
  const scaleX = rect.width / (sizes.offsetWidth || 1);
  const scaleY = rect.height / (sizes.offsetHeight || 1);
  const inner = rectOf(
    rect.left + sizes.clientLeft * scaleX,
    rect.top + sizes.clientTop * scaleY,
    sizes.clientWidth * scaleX,
    sizes.clientHeight * scaleY,
  );
  if (!contained && style.overflowX === "visible") [inner.left, inner.right] = [-1e9, 1e9];
  if (!contained && style.overflowY === "visible") [inner.top, inner.bottom] = [-1e9, 1e9];
  return intersect(clip, inner);
}

/** What the `clip` property leaves of an element. */
function clipProperty({ style, rect }) {
  const [top, right, bottom, left] = style.clip.slice("rect(".length).split(",").map(parseFloat);
  const or = (offset, fallback) => (Number.isNaN(offset) ? fallback : offset);
  return {
    left: rect.left + or(left, 0),
    top: rect.top + or(top, 0),
    right: rect.left + or(right, rect.width),
    bottom: rect.top + or(bottom, rect.height),
  };
}

/** Whether an element that is out of view has contents that overflow into it. */
function overflowsInto(element, rect, view) {
  if (rect.top >= view.bottom || rect.left >= view.right) return false;
  const { currentCSSZoom: zoom, scrollWidth, scrollHeight } = membersOf(element);
  const width = Math.max(rect.width, scrollWidth * zoom);
  const height = Math.max(rect.height, scrollHeight * zoom);
  return overlap(rectOf(rect.left, rect.top, width, height), view);
}

export class Layout {
  /** Each box has `index` here, and its descendants lie between that and its `end`. */
  boxes = new Array();
  boxOf = new Map();
  /** The boxes that take clicks, those of positioned ::before and ::after among them. */
  surfaces = new Array();
  modals = new Array();
  truncated = false;

  /** For each node, the children that lead to an element which is known to be in view. */
  #leads = new Map();
  #known = new Set();
  #searched = new Set();
  #longestList = 1;

  constructor(view) {
    this.view = view;
    if (!document.documentElement) return;
    this.#search(document);
    this.#build();
    if (!isLarge(document)) return;

    const probes = Math.min(PROBES_MAX, Math.ceil(PROBED_CHILDREN_MAX / this.#longestList));
    const missed = elementsAcross(view, probes).filter((element) => !this.boxOf.has(element));
    missed.forEach((element) => this.#note(element));
    if (missed.length) this.#build();
  }

  #note(element) {
    for (let node = element; node && !this.#known.has(node); node = parentOf(node)) {
      this.#known.add(node);
      const parent = parentOf(node);
      if (!this.#leads.has(parent)) this.#leads.set(parent, []);
      this.#leads.get(parent).push(node);
    }
  }

  #search(root) {
    if (this.#searched.has(root)) return;
    this.#searched.add(root);
    straysOf(root, this.view).forEach((element) => this.#note(element));
  }

  #build() {
    [this.boxes, this.surfaces, this.modals] = [[], [], []];
    this.boxOf.clear();
    const whole = { clip: this.view, rect: rectOf(0, 0, innerWidth, innerHeight) };
    const initial = { ...whole, rect: rectOf(-scrollX, -scrollY, innerWidth, innerHeight) };
    this.top = {
      flow: whole,
      absolute: initial,
      fixed: whole,
      opacity: 1,
      upright: true,
      depth: 0,
    };
    this.#addElement(document.documentElement, this.top);
  }

  #add(box) {
    box.index = box.end = this.boxes.length;
    this.boxes.push(box);
    this.boxOf.set(box.node, box);
  }

  #addText(node, parent) {
    const rect = boundsOf(node);
    const { style, layer, opacity, irregular, shown, flow } = parent;
    if (overlap(rect, flow.clip))
      this.#add({ node, parent, rect, clip: flow.clip, style, layer, opacity, irregular, shown });
  }

  #addElement(node, parent) {
    const rect = boundsOf(node);
    const elsewhere = area(rect) > 0 && !overlap(rect, this.view);
    if (elsewhere && !this.#known.has(node) && !overflowsInto(node, rect, this.view)) return;
    const style = getComputedStyle(node);
    const { display, position } = style;
    if (display === "none") return;

    const placed = position === "fixed" || position === "absolute";
    const modal = placed && fitsSelector(node, ":modal");
    if (!modal && style.getPropertyValue("interactivity") === "inert" && !this.#known.has(node))
      return;
    // The top layer is free of its ancestors' clips and effects.
    const lifted = modal || parent.picker || (placed && fitsSelector(node, ":popover-open"));
    const outer = lifted ? this.top : parent;
    const transformed = isTransformed(style);
    const opacity = Number(style.opacity);
    const upright = outer.upright && (!transformed || isUpright(style));
    const box = {
      node,
      parent,
      rect,
      style,
      upright,
      clip: outer[placed ? position : "flow"].clip,
      opacity: outer.opacity * opacity,
      /** Its shape is not known from its rectangle. */
      irregular: outer.irregular || parent.picker || !upright || style.clipPath !== "none",
      shown: style.visibility === "visible" && style.getPropertyValue("interactivity") !== "inert",
      depth: parent.depth + 1,
      /** The nearest box, of itself and its ancestors, that is stacked as a whole. */
      layer: parent.layer,
    };
    if (position !== "static" || transformed || opacity < 1 || style.zIndex !== "auto" || lifted)
      box.layer = box;
    if (placed && style.clip !== "auto") box.clip = intersect(box.clip, clipProperty(box));
    this.#add(box);
    if (modal) this.modals.push(box);
    this.#contain(box, outer, display, position !== "static", transformed);

    if (box.shown && style.pointerEvents !== "none" && overlap(rect, box.clip))
      this.surfaces.push(box);
    this.#addGenerated(box, "::before");
    this.#addGenerated(box, "::after");
    this.#addChildren(box);
  }

  /** Gives a box the containing blocks of its descendants, for each way to position them. */
  #contain(box, outer, display, positioned, transformed) {
    const boxless = display === "contents";
    box.flow = { rect: box.rect, clip: boxless ? box.clip : clipWithin(box, display, box.clip) };
    const all = !boxless && (transformed || containsFixed(box.style));
    box.absolute = all || (positioned && !boxless) ? box.flow : outer.absolute;
    box.fixed = all ? box.flow : outer.fixed;
    // The box of an inline element spans its lines, and so more than it draws.
    box.wrapped = display === "inline" && fragmentsOf(box.node).length > 1;
  }

  #addGenerated(owner, which) {
    const style = getComputedStyle(owner.node, which);
    if (style.content === "none" || style.display === "none") return;
    const { position, left, top, width, height, pointerEvents, visibility } = style;
    if (position !== "absolute" && position !== "fixed") return;
    if (pointerEvents === "none" || visibility !== "visible") return;

    const { rect: block, clip } = owner[position];
    const [x, y, w, h] = [left, top, width, height].map(parseFloat);
    const irregular = owner.irregular || isTransformed(style) || Number.isNaN(x + y + w + h);
    const rect = irregular ? block : rectOf(block.left + x, block.top + y, w, h);
    const opacity = owner.opacity * Number(style.opacity);
    owner.overlay = { node: owner.node, generated: owner, rect, clip, style, opacity, irregular };
    owner.overlay.layer = owner.overlay;
    this.surfaces.push(owner.overlay);
  }

  #childrenDrawn(box) {
    const { node } = box;
    if (CHILDLESS.test(tagOf(node)) || box.style.contentVisibility === "hidden") return [];
    if (node instanceof HTMLDetailsElement && !node.open)
      return [...node.children].filter((child) => tagOf(child) === "summary").slice(0, 1);
    if (node instanceof HTMLSelectElement && !node.multiple && node.size <= 1) {
      // Only a list that the page styles is drawn in the page.
      box.picker = box.style.appearance === "base-select" && fitsSelector(node, ":open");
      if (!box.picker) return [];
    }
    const shadow = shadowOf(node);
    if (shadow) this.#search(shadow);
    const clip = box.picker ? this.view : box.flow.clip;
    const { near, count } = childrenNear(node, clip, this.#leads.get(node));
    this.#longestList = Math.max(this.#longestList, count);
    return near;
  }

  #addChildren(box) {
    for (const child of this.#childrenDrawn(box)) {
      if (this.boxes.length >= BOXES_MAX || box.depth >= DEPTH_MAX) this.truncated = true;
      else if (child instanceof Element) this.#addElement(child, box);
      else if (isContent(child)) this.#addText(child, box);
    }
    box.end = this.boxes.length - 1;
  }
}

/** Whether `inner` is `outer` or one of its descendants. */
export function isWithin(inner, outer) {
  return inner.index >= outer.index && inner.index <= outer.end;
}
