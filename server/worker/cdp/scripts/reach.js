// Finds the part of a box that nothing covers, as a rectangle on the screen whose centre hits it.
//
// A hit test takes longer the larger the page is. So one is made only where another box overlaps
// the point, and what it shows of that box is remembered for everything in the same layer.

import { area, around, centre, holds, intersect, mapPoint, mapRect } from "./geometry.js";
import { overlap, rectOf, rounded, unite } from "./geometry.js";
import { isWithin, paints } from "./layout.js";
import { membersOf } from "./members.js";
import { elementAt, fragmentsOf, labelsControl, shadowOf } from "./tree.js";

/** How many parts of one box are tried. */
const TRIES_MAX = 24;
const COVERS_MAX = 64;
/** Pages hide text from the eye in a box of one pixel. */
const SIDE_MIN = 2;

function isClickable({ left, top, right, bottom }) {
  return right - left >= SIDE_MIN && bottom - top >= SIDE_MIN;
}

/** Whether a surface is sure to be at a point of its rectangle. */
function isSolidAt({ irregular, wrapped, style, rect }, { x, y }) {
  if (irregular || wrapped) return false;
  const side = Math.max(rect.right - rect.left, rect.bottom - rect.top);
  const radius = style.borderRadius.includes("%") ? side : parseFloat(style.borderRadius);
  return (
    Math.min(x - rect.left, rect.right - x) >= radius ||
    Math.min(y - rect.top, rect.bottom - y) >= radius
  );
}

/** Whether `surface` is no part of `box`, nor the background that it stands on. */
function isForeign(surface, box) {
  const owner = surface.generated;
  if (owner) return !isWithin(owner, box) && !(box.node instanceof Text && owner === box.parent);
  return !isWithin(surface, box) && !isWithin(box, surface);
}

export class Reach {
  /** For each layer, whether a surface is above it. */
  #above = new Map();

  /** `view` has the frame's `matrix` to the screen, and its ancestors' `clip` and `covers`. */
  constructor(layout, view) {
    this.layout = layout;
    this.view = view;
    this.inverse = view.matrix.inverse();
    // All but the topmost modal dialog is inert, and its backdrop takes every other click.
    const { modals, boxOf, view: visible } = layout;
    const hit = modals.length > 1 && boxOf.get(elementAt(centre(visible)));
    this.modal = modals.findLast((modal) => hit && isWithin(hit, modal)) ?? modals.at(-1);
  }

  #toScreen(rect) {
    return intersect(mapRect(this.view.matrix, rect), this.view.clip);
  }

  /** The visible boxes of an element's lines, or of its contents if it has no size of its own. */
  #fragments(box) {
    if (area(box.rect)) {
      const whole = box.node instanceof Element && !box.wrapped;
      return (whole ? [box.rect] : fragmentsOf(box.node))
        .map((rect) => intersect(rect, box.clip))
        .filter(area);
    }
    const contents = this.layout.boxes.slice(box.index + 1, box.end + 1);
    return [...contents, box.overlay]
      .filter((part) => part && !part.wrapped)
      .map((part) => intersect(part.rect, part.clip))
      .filter(area);
  }

  /** A control must take the click. For anything else it is enough to be seen. */
  place(box, isControl) {
    if (this.modal && !isWithin(box, this.modal)) return null;
    const fragments = this.#fragments(box);
    const onFragment = (point) => fragments.some((rect) => holds(rect, point));
    const forClick = isControl && box.style.pointerEvents !== "none";

    let parts = fragments.map((rect) => rounded(this.#toScreen(rect)));
    if (box.node instanceof Text && parts.length > 1) parts.push(parts.reduce(unite));
    for (let tries = 0; tries < TRIES_MAX; tries++) {
      parts = parts.filter(isClickable).sort((a, b) => area(a) - area(b));
      const part = parts.pop();
      if (!part) break;
      const middle = centre(part);
      const point = mapPoint(this.inverse, middle);
      const spot = rectOf(middle.x, middle.y, 1, 1);
      const cover = this.view.covers.find((c) => (forClick || c.paints) && holds(c.rect, middle));
      const obstacle = cover || !onFragment(point) || this.#obstacle(box, point, forClick);
      if (!obstacle) return part;
      const solid = obstacle.style && isSolidAt(obstacle, point);
      const hole = cover?.rect ?? (solid ? this.#visiblePart(obstacle) : spot);
      parts.push(...around(part, unite(hole, spot)));
    }
    return null;
  }

  #visiblePart(surface) {
    return this.#toScreen(intersect(surface.rect, surface.clip));
  }

  /** The surface that covers `box` at a point, true if it is not there at all, or else false. */
  #obstacle(box, point, forClick) {
    const suspects = this.layout.surfaces.filter(
      (surface) =>
        holds(surface.rect, point) &&
        holds(surface.clip, point) &&
        isForeign(surface, box) &&
        (forClick || paints(surface)),
    );
    const shaped = box.irregular || (forClick && box.node instanceof SVGElement);
    if (!suspects.length && !shaped) return false;

    if (!this.#above.has(box.layer)) this.#above.set(box.layer, new Map());
    const above = this.#above.get(box.layer);
    const sure = suspects.filter((s) => s.layer !== box.layer && isSolidAt(s, point));
    const known = sure.find((surface) => above.get(surface));
    if (known && !(forClick && labelsControl(known.node, box.node))) return known;
    if (!shaped && suspects.every((surface) => above.get(surface) === false)) return false;

    const element = elementAt(point);
    const hit = this.layout.boxOf.get(element);
    const own = box.node instanceof Text ? box.parent : box;
    if (hit === own || (box.node instanceof Text && element === box.node.parentNode)) {
      sure.forEach((surface) => above.set(surface, false));
      return false;
    }
    if ((hit && isWithin(hit, box)) || labelsControl(element, box.node)) return false;

    let obstacle = suspects.findLast((surface) => surface.node === element);
    if (!obstacle && forClick) return true;
    if (!obstacle && hit && isWithin(box, hit))
      return shaped && box.style.pointerEvents !== "none" && area(own.rect) > 0;
    obstacle ??= this.#paintedAbove(own, point, suspects);
    if (obstacle && sure.includes(obstacle)) above.set(obstacle, true);
    if (!obstacle) sure.forEach((surface) => above.set(surface, false));
    return obstacle ?? false;
  }

  /** Looks through what is transparent, for a suspect that comes before the box does. */
  #paintedAbove(box, { x, y }, suspects) {
    const root = membersOf(box.node).getRootNode();
    for (const element of root.elementsFromPoint(x, y)) {
      const hit = this.layout.boxOf.get(element);
      if (!hit) continue;
      // A host stands for whatever was hit in its shadow tree.
      const stands = (s) =>
        s.node === element || (shadowOf(element) && !isWithin(box, hit) && isWithin(s, hit));
      const suspect = suspects.findLast(stands);
      if (suspect || isWithin(box, hit) || isWithin(hit, box)) return suspect;
    }
    return undefined;
  }

  /** What a frame's own document needs to know of its ancestors, or null if it is out of view. */
  viewOf(box) {
    const visible = intersect(box.rect, box.clip);
    const clip = this.#toScreen(visible);
    if (!area(visible) || !isClickable(clip)) return null;
    if (this.modal && !isWithin(box, this.modal)) return null;

    const covers = this.view.covers.filter((cover) => overlap(cover.rect, clip));
    for (const surface of this.layout.surfaces) {
      const shared = intersect(intersect(surface.rect, surface.clip), visible);
      if (covers.length >= COVERS_MAX || !isClickable(shared) || !isForeign(surface, box)) continue;
      const rect = this.#toScreen(shared);
      const hidden = (cover) => cover.paints && area(intersect(cover.rect, rect)) >= area(rect);
      if (covers.some(hidden)) continue;
      const { x, y } = centre(shared);
      const stack = membersOf(surface.node).getRootNode().elementsFromPoint(x, y);
      const isFrame = (element) => isWithin(box, this.layout.boxOf.get(element) ?? {});
      const first = stack.find((element) => element === surface.node || isFrame(element));
      if (first === surface.node && (first === stack[0] || !isFrame(first)))
        covers.push({ rect, paints: paints(surface) });
    }
    return { clip, covers };
  }
}
