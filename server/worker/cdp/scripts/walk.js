// A walk over all that a document draws, whether or not it is in view.

import { SHADOW_HOSTS } from "./answer.js";
import { tagOf } from "./members.js";
import { boundsOf, childrenOf, isContent } from "./tree.js";

const WALKED_NODES_MAX = 400000;
const WALKED_DEPTH_MAX = 512;

const LEAVES =
  /^(img|canvas|input|textarea|iframe|frame|embed|video|audio|progress|meter|noscript)$/;

/** Whether an element keeps its contents from the eye, by leaving them no room or no place. */
export function isTuckedAway(element, style) {
  const placed = style.position === "absolute" || style.position === "fixed";
  if (!placed && style.overflow === "visible") return false;
  if (style.display === "inline" || style.display === "contents") return false;
  if (element === document.body || element === document.documentElement) return false;
  const { width, height, right, bottom } = boundsOf(element);
  if (style.overflowX !== "visible" && width <= 1) return true;
  if (style.overflowY !== "visible" && height <= 1) return true;
  if (!placed) return false;
  if (/^rect\(([01]px,? ?){4}\)$/.test(style.clip) || style.clipPath === "inset(50%)") return true;
  const before = parseFloat(style.left) < 0 && right + scrollX <= 0 && style.direction === "ltr";
  const above = parseFloat(style.top) < 0 && bottom + scrollY <= 0;
  return width * height > 0 && (before || above);
}

/** Transparent content that is waiting to fade in, once it is scrolled to, does not count. */
export function isTransparent(element, style) {
  if (style.opacity !== "0") return false;
  const fades = style.transitionDuration !== "0s" || style.animationName !== "none";
  const inFlow = style.position === "static" || style.position === "relative";
  return !(fades && inFlow && boundsOf(element).top >= innerHeight);
}

export function isInline({ display }) {
  return display === "inline" || display === "contents" || display.startsWith("ruby");
}

export class Walk {
  /** The elements that may have a closed shadow tree. */
  hosts = new Array();
  truncated = false;
  #nodesLeft = WALKED_NODES_MAX;
  #depth = 0;

  /** Visits no more nodes. */
  stop() {
    this.#nodesLeft = 0;
  }

  /** Calls `visit` with each text that an element draws, and each child and its style. */
  children(element, style, visit) {
    if (this.#depth === WALKED_DEPTH_MAX) this.truncated = true;
    if (this.#depth === WALKED_DEPTH_MAX || style.contentVisibility === "hidden") return;
    if (LEAVES.test(tagOf(element))) return;
    const nodes = childrenOf(element);
    this.#noteHost(element, nodes);
    const closed = element instanceof HTMLDetailsElement && !element.open;
    this.#depth++;
    for (let i = 0; i < nodes.length; i++) {
      const node = nodes[i];
      if (this.#nodesLeft-- <= 0) {
        this.truncated = true;
        break;
      }
      if (closed && tagOf(node) !== "summary") continue;
      if (node instanceof Text) visit(node, style);
      else if (node instanceof Element) this.#visitElement(node, visit);
    }
    this.#depth--;
  }

  #visitElement(element, visit) {
    // An element has no style if its parent's shadow tree has no slot for it.
    const style = getComputedStyle(element);
    if (style.display && !/^(defs|symbol|title|desc|style|script)$/.test(tagOf(element)))
      visit(element, style);
  }

  /** To look into every element would take longer than the walk. These are the likely ones. */
  #noteHost(element, nodes) {
    if (!SHADOW_HOSTS.test(tagOf(element))) return;
    const first = Array.prototype.find.call(nodes, isContent);
    const unexplained = first
      ? first instanceof Element && !getComputedStyle(first).display
      : boundsOf(element).height > 0;
    if (unexplained || tagOf(element).includes("-")) this.hosts.push(element);
  }
}
