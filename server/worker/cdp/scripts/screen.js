// Where a frame is on the screen.

import { intersect, projection, rectOf } from "./geometry.js";

/**
 * The main frame is given its `window`, and any other its parent's `view` and its own `quad`. The
 * `widget` matrix is for device pixels of the outermost frame in this process, which is what
 * Chromium measures a frame's `quad` from.
 */
export function locate({ window: place, view, quad, separate }) {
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

/** What a frame within this one needs of this one's view, to locate itself. */
export function viewWithin({ widget, page }) {
  return { page, widget: [...widget.toFloat64Array()], zoom: devicePixelRatio };
}
