// The tree as it is drawn, with shadow trees in place of their hosts' children.

import { membersOf } from "./members.js";
import { world } from "./world.js";

/** Only the worker can find a closed root, and it passes those in. */
export function shadowOf(element) {
  return membersOf(element).shadowRoot ?? world.closedRoots.get(element);
}

export function childrenOf(element) {
  const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
  return assigned.length ? assigned : membersOf(shadowOf(element) ?? element).childNodes;
}

export function parentOf(node) {
  const parent = membersOf(node).assignedSlot ?? membersOf(node).parentNode;
  return parent instanceof ShadowRoot ? parent.host : parent;
}

export function elementAt({ x, y }) {
  let element = document.elementFromPoint(x, y);
  for (let root; element && (root = shadowOf(element));) {
    const inner = root.elementFromPoint(x, y);
    if (membersOf(inner)?.getRootNode() !== root) break;
    element = inner;
  }
  return element;
}

export function labelsControl(element, control) {
  for (let node = element; node instanceof Element; node = parentOf(node))
    if (node instanceof HTMLLabelElement) return node.control === control;
  return false;
}

/** The boxes of a node's lines or columns. */
export function fragmentsOf(node) {
  if (node instanceof Element) return [...membersOf(node).getClientRects()];
  return withRange(node, 0, node.length, (range) => [...range.getClientRects()]);
}

export function boundsOf(node, start = 0, end = node.length) {
  if (node instanceof Element) return membersOf(node).getBoundingClientRect();
  return withRange(node, start, end, (range) => range.getBoundingClientRect());
}

/** The bounds of an element's contents, which is all that one with `display: contents` has. */
export function innerBoundsOf(element) {
  sharedRange.selectNodeContents(element);
  return sharedRange.getBoundingClientRect();
}

// A document updates each of its ranges whenever it changes, so one is used for everything.
const sharedRange = new Range();

function withRange(text, start, end, use) {
  sharedRange.setStart(text, start);
  sharedRange.setEnd(text, end);
  return use(sharedRange);
}

/** Whether a node is an element, or text that is more than spaces. */
export function isContent(node) {
  return node instanceof Element || (node instanceof Text && /\S/.test(node.data));
}
