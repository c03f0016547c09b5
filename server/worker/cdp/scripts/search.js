// Finds what may be in view without looking at the whole document: by bisecting long lists of
// children, and by asking for the elements that are drawn far from their parents.

import { area, overlap } from "./geometry.js";
import { membersOf } from "./members.js";
import { boundsOf, childrenOf, innerBoundsOf, isContent, shadowOf } from "./tree.js";

/** In a tree of no more elements than this, every one is measured. */
const SMALL_TREE = 2000;
/** A run of children that is no longer is taken whole, and so is either end of a list. */
const SHORT_RUN = 24;
const SAMPLES = 8;
const STYLE_RULES_MAX = 20000;
const SELECTORS_MAX = 32;
const MATCHES_MAX = 256;

/** The first child from `start` on that keeps to its place in the list. */
function sampleAt(children, start, end) {
  for (let index = start; index < Math.min(end, start + SAMPLES); index++) {
    const node = children[index];
    if (!isContent(node)) continue;
    const style = node instanceof Element ? getComputedStyle(node) : null;
    if (style?.position === "fixed" || style?.position === "sticky") continue;
    const rect = style?.display === "contents" ? innerBoundsOf(node) : boundsOf(node);
    if (rect.width || rect.height) return { index, rect };
  }
  return null;
}

function inOrder(samples, edge) {
  const steps = samples.slice(1).map(({ rect }, i) => rect[edge] - samples[i].rect[edge]);
  return steps.length > 2 && (steps.every((step) => step > 0) || steps.every((step) => step < 0));
}

/** Calls `take` for the runs of children that are not known to be far from `clip`. */
function bisect(children, start, end, clip, take) {
  if (end - start <= SHORT_RUN) return take(start, end);
  const samples = [];
  for (let i = 0; i <= SAMPLES; i++) {
    const from = start + Math.floor(((end - start - 2) * i) / SAMPLES);
    const sample = sampleAt(children, from, end);
    if (sample && sample.index !== samples.at(-1)?.index) samples.push(sample);
  }
  const [near, far] = inOrder(samples, "top") ? ["top", "bottom"] : ["left", "right"];
  if (!inOrder(samples, near)) {
    const middle = (start + end) >> 1;
    bisect(children, start, middle, clip, take);
    return bisect(children, middle, end, clip, take);
  }

  // The margin is for a child that is larger than its neighbours in a row.
  const margin = Math.max(0, clip[far] - clip[near]) / 2;
  const side = (rect) =>
    Number(rect[near] > clip[far] + margin) - Number(rect[far] < clip[near] - margin);
  bisect(children, start, samples[0].index, clip, take);
  for (let i = 1; i < samples.length; i++) {
    const [a, b] = [samples[i - 1], samples[i]];
    if (Math.abs(side(a.rect) + side(b.rect)) < 2) bisect(children, a.index, b.index, clip, take);
  }
  bisect(children, samples[samples.length - 1].index, end, clip, take);
}

function insertInOrder(nodes, node) {
  let [low, high] = [0, nodes.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const position = membersOf(nodes[middle]).compareDocumentPosition(node);
    if (position & Node.DOCUMENT_POSITION_FOLLOWING) low = middle + 1;
    else high = middle;
  }
  nodes.splice(low, 0, node);
}

/** The children of an element that may reach into `clip`, and those that are `wanted` anyway. */
export function childrenNear(element, clip, wanted) {
  // Unlike the list of all child nodes, that of child elements can be indexed in constant time.
  const parent = membersOf(shadowOf(element) ?? element);
  const slotted = element instanceof HTMLSlotElement && element.assignedNodes().length > 0;
  const children = slotted ? element.assignedNodes() : parent.children;
  const count = children.length;
  if (count <= 3 * SHORT_RUN) return { near: childrenOf(element), count };

  const near = [];
  const takeTexts = (first) => {
    for (let node = first; !slotted && node && !(node instanceof Element); node = node.nextSibling)
      near.push(node);
  };
  const take = (start, end) => {
    for (let index = start; index < end; index++) {
      near.push(children[index]);
      takeTexts(membersOf(children[index]).nextSibling);
    }
  };
  takeTexts(parent.firstChild);
  take(0, SHORT_RUN);
  if (area(clip)) bisect(children, SHORT_RUN, count - SHORT_RUN, clip, take);
  take(count - SHORT_RUN, count);
  const taken = new Set(near);
  for (const node of wanted ?? []) if (!taken.has(node)) insertInOrder(near, node);
  return { near, count };
}

/** The selectors of the rules that take elements out of the flow, with `fixed` ones first. */
function positioningSelectors(root) {
  const [fixed, others] = [new Set(), new Set()];
  let rulesLeft = STYLE_RULES_MAX;
  const read = (group) => {
    let rules;
    try {
      rules = group.cssRules ?? group.styleSheet?.cssRules ?? [];
    } catch {
      return; // The sheet is from another origin.
    }
    for (const rule of rules) {
      if (rulesLeft-- <= 0) return;
      if (!(rule instanceof CSSStyleRule)) read(rule);
      else if (rule.style.position === "fixed") fixed.add(rule.selectorText);
      else if (/absolute|sticky/.test(rule.style.position)) others.add(rule.selectorText);
    }
  };
  [...root.styleSheets, ...root.adoptedStyleSheets].forEach(read);
  return [...fixed, ...others].slice(0, SELECTORS_MAX);
}

function outOfFlow(root) {
  const selectors = ["dialog[open]", "[popover]", "[style*=position]"];
  const elements = [root.activeElement, root.fullscreenElement].filter(Boolean);
  for (const selector of [...selectors, ...positioningSelectors(root)]) {
    let matches;
    try {
      matches = root.querySelectorAll(selector);
    } catch {
      continue; // A selector with a namespace is valid only in its sheet.
    }
    // More than this are a part of every row, and are found with their rows.
    if (matches.length <= MATCHES_MAX) elements.push(...matches);
  }
  return elements;
}

const largeRoots = new Map();

export function isLarge(root) {
  if (!largeRoots.has(root)) {
    const all =
      root instanceof Document ? root.getElementsByTagName("*") : root.querySelectorAll("*");
    largeRoots.set(root, all.item(SMALL_TREE) !== null);
  }
  return largeRoots.get(root);
}

/** Elements of a document or shadow tree that are in `view`, wherever their parents are. */
export function straysOf(root, view) {
  return (isLarge(root) ? outOfFlow(root) : [...root.querySelectorAll("*")]).filter(
    // Measuring what the browser has skipped would make it lay that out.
    (element) =>
      membersOf(element).checkVisibility({ contentVisibilityAuto: true }) &&
      overlap(boundsOf(element), view),
  );
}

/** The elements at `count` points that are spread evenly over `view`, beginning at its centre. */
export function elementsAcross(view, count) {
  const PLASTIC_RATIO = 1.324717957;
  const along = (low, high, turns) => low + ((0.5 + turns) % 1) * (high - low);
  return Array.from({ length: count }, (_, i) =>
    document.elementFromPoint(
      along(view.left, view.right, i / PLASTIC_RATIO),
      along(view.top, view.bottom, i / PLASTIC_RATIO ** 2),
    ),
  ).filter(Boolean);
}
