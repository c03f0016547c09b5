// Finds a point of the screen at which the pointer reaches an element.
//
// The worker asks again and again, and passes each answer back as `last`. So the element is seen to
// stand still, and the frames around it can say which of its `points` they cover.

import { area, centre, holds, intersect, mapPoint, mapRect, rectOf } from "./geometry.js";
import { closestOf, encloses, fitsSelector, membersOf } from "./members.js";
import { nameOf } from "./names.js";
import { CONTROL_ROLES, roleOf } from "./roles.js";
import { locate, viewWithin } from "./screen.js";
import { tidy } from "./text.js";
import { boundsOf, childrenOf, elementAt, fragmentsOf, isContent } from "./tree.js";
import { labelsControl, parentOf } from "./tree.js";
import { numberOf } from "./world.js";

const FRAGMENTS_MAX = 6;
/** Where a box is tried, as shares of its width and height. */
const SHARES = [0.5, 0.25, 0.75, 0.06, 0.94];
const SPOTS = SHARES.flatMap((down) => SHARES.map((across) => [across, down]));
/** Where an element that is covered is scrolled to, in turn, to get it from under a fixed bar. */
const ALIGNMENTS = ["center", "end", "start"];
/** In quirks mode, a plain :hover matches only links. */
const HOVERED = ":is(:hover)";
const DESCRIPTION_MAX = 4000;

/** As an approval, the replay and an error name it. */
export function describe(element) {
  const role = roleOf(element);
  const text = () => (membersOf(element).innerText ?? "").slice(0, DESCRIPTION_MAX);
  const name = nameOf(element, role) || (CONTROL_ROLES.has(role) ? "" : tidy(text()));
  return { role, name, ref: numberOf(element) };
}

/** A banner or a dialog says more than the box of it that is in the way. */
function describeCover(hit, element) {
  let cover = hit;
  for (let node = hit; node instanceof Element && !contains(node, element); node = parentOf(node)) {
    if (/dialog$/.test(roleOf(node))) return describe(node);
    if (!describe(cover).name) cover = node;
  }
  return describe(cover);
}

/** Whether `node` is drawn as a part of `element`. */
export function contains(element, node) {
  for (let inner = node; inner; inner = parentOf(inner)) if (inner === element) return true;
  // A hit on a slot's text gives the text's parent, and a closed tree hides its slots from outside.
  const assigned = (slot) => slot.assignedNodes({ flatten: true });
  const members = membersOf(element);
  const slots = members.getRootNode() === document ? [] : [...members.querySelectorAll("slot")];
  const shows = (own) => (own instanceof Text ? own.parentNode === node : encloses(own, node));
  return slots.flatMap(assigned).some(shows);
}

function hitAt(element, point) {
  const deepest = elementAt(point);
  const root = membersOf(element).getRootNode();
  return root === document || contains(element, deepest)
    ? deepest
    : (root.elementFromPoint(point.x, point.y) ?? deepest);
}

/** Whether a click on `hit` would go to a control of its own within `element`. */
function isDiverted(element, hit) {
  for (let node = hit; node instanceof Element && node !== element; node = parentOf(node))
    if (CONTROL_ROLES.has(roleOf(node)) && !labelsControl(element, node)) return true;
  return false;
}

function isShown(element) {
  const drawn = membersOf(element).checkVisibility({ visibilityProperty: true });
  return (drawn || getComputedStyle(element).display === "contents") && boxesOf(element).length > 0;
}

/** The boxes of its own text come first, unless it is a control, which takes a click anywhere. */
function boxesOf(element) {
  const children = [...childrenOf(element)].filter(isContent).slice(0, FRAGMENTS_MAX);
  const usable = (nodes) =>
    nodes.flatMap(fragmentsOf).filter(({ width, height }) => width > 1 && height > 1);
  const own = usable([element]);
  const texts = CONTROL_ROLES.has(roleOf(element)) ? [] : children.filter((c) => c instanceof Text);
  return [...usable(texts).slice(0, 2), ...(own.length ? own : usable(children))];
}

/** The element, and its labels, which pass a click on to it. */
function facesOf(element) {
  return [element, ...(membersOf(element).labels ?? [])].filter(isShown);
}

/** What scrolling containers leave of a box. */
function clipped(element, box) {
  let rect = box;
  for (
    let node = element;
    node instanceof Element && node !== document.body;
    node = parentOf(node)
  ) {
    const { overflow, position, display } = getComputedStyle(node);
    const clips = overflow !== "visible" && !/^(inline|contents)$/.test(display);
    if (clips && membersOf(node).parentElement) rect = intersect(rect, boundsOf(node));
    if (position === "fixed" || position === "absolute") break;
  }
  return rect;
}

function spotsOn(face, view) {
  const onScreen = (box) => {
    const inFrame = intersect(clipped(face, box), rectOf(0, 0, innerWidth, innerHeight));
    return area(inFrame) ? intersect(mapRect(view.matrix, inFrame), view.clip) : inFrame;
  };
  const rects = boxesOf(face).map(onScreen).filter(area).slice(0, FRAGMENTS_MAX);
  return SPOTS.flatMap(([across, down]) =>
    rects.map(({ left, top, right, bottom }) => ({
      x: Math.floor(left + (right - left) * across),
      y: Math.floor(top + (bottom - top) * down),
    })),
  );
}

function same(a, b) {
  return a?.x === b?.x && a?.y === b?.y;
}

/** For a frame on the way to the element: the points that `owner`, its next frame, does not get. */
export function passFrame(request, owner) {
  const view = locate(request);
  const inverse = view.matrix.inverse();
  const covered = [...(view.covered ?? [])];
  let cover;
  for (const point of request.last?.points ?? []) {
    const hit = hitAt(owner, mapPoint(inverse, point));
    if (hit === owner) continue;
    covered.push(point);
    cover ??= hit ? describeCover(hit, owner) : undefined;
  }
  const shown = mapRect(view.matrix, clipped(owner, owner.getBoundingClientRect()));
  return { view: { ...viewWithin(view), clip: intersect(view.clip, shown), covered }, cover };
}

/** Sorts a face's spots into those that reach it and the first thing that is in the way. */
function probe(element, spots, view, request) {
  const inverse = view.matrix.inverse();
  const passesOn = !CONTROL_ROLES.has(roleOf(element));
  const ignored = getComputedStyle(element).pointerEvents === "none";
  const [direct, diverted] = [new Array(), new Array()];
  let cover;
  for (const point of spots) {
    const hit = hitAt(element, mapPoint(inverse, point));
    if (!hit) continue;
    const label = labelsControl(hit, element) ? closestOf(hit, "label") : null;
    // A field often lies under a placeholder or a picture that its own wrapper draws.
    const wrapped = request.field && encloses(element.parentElement, hit) && isSnug(element);
    if (contains(element, hit)) (isDiverted(element, hit) ? diverted : direct).push({ point, hit });
    else if (label ? !isDiverted(label, hit) : wrapped && !isDiverted(element.parentElement, hit))
      direct.push({ point, hit });
    else if (passesOn && ignored && contains(hit, element)) direct.push({ point, hit });
    else cover ??= hit;
    // One point will do, unless a frame around this one may cover it.
    if (direct.length && request.window) break;
  }
  return { reached: direct.length ? direct : diverted, cover };
}

function isSnug(field) {
  return membersOf(field.parentElement).offsetHeight <= 2 * field.offsetHeight + 24;
}

/** A menu that the pointer holds open would close if it moved far. */
function alignmentFor(face, scrolls) {
  const parent = parentOf(face);
  const held = parent instanceof Element && closestOf(parent, `body ${HOVERED}`);
  const small = held && boundsOf(held).height < innerHeight;
  const order = small ? ["nearest", ...ALIGNMENTS] : ALIGNMENTS;
  return order[scrolls] ?? ALIGNMENTS[0];
}

export function bringIntoView(element, block) {
  const [face = element] = facesOf(element);
  const boxed =
    getComputedStyle(face).display === "contents" ? membersOf(face).firstElementChild : face;
  const tall = boundsOf(face).height > innerHeight;
  const options = { block: tall ? "start" : block, inline: "nearest", behavior: "instant" };
  membersOf(boxed)?.scrollIntoView(options);
  return isShown(face);
}

/**
 * Gives the `point`, and whether the pointer has `arrived` on the element. Or else it gives the
 * `obstacle`, with the `cover` if there is one.
 */
export function aim(element, request) {
  const { last = {}, pressing } = request;
  const [face] = facesOf(element);
  if (!face) return { obstacle: "hidden" };
  const disabled = fitsSelector(element, ":disabled") || membersOf(element).ariaDisabled === "true";
  if (pressing && disabled) return { obstacle: "disabled" };

  const view = locate(request);
  const bounds = mapRect(view.matrix, boundsOf(face));
  const place = centre(bounds);
  const spots = facesOf(element).flatMap((each) => spotsOn(each, view));
  // The pointer stays where it is, even if its arrival has changed the element's size.
  if (last.point && holds(bounds, last.point)) spots.unshift(last.point);
  const { reached, cover } = probe(element, spots, view, request);
  const points = reached.map(({ point }) => point);
  const open = reached.filter(({ point }) => !view.covered?.some((other) => same(other, point)));
  const still = same(place, last.place);
  let { scrolls = 0 } = last;

  // The frames around this one have tested only the last answer's points.
  const chosen = open.find(({ point }) => last.points?.some((other) => same(other, point)));
  if (chosen && still) {
    const arrived = fitsSelector(chosen.hit, HOVERED);
    return { place, points, scrolls, point: chosen.point, arrived };
  }
  if (!open.length && (still || !spots.length))
    bringIntoView(element, alignmentFor(face, scrolls++));
  const obstacle = open.length ? "moving" : spots.length ? "covered" : "outside";
  const named = obstacle === "covered" && cover ? describeCover(cover, element) : undefined;
  return { place, points, scrolls, obstacle, cover: named };
}
