// The agent's pointer and clicks, drawn over a picture of the screen. The drawing is an SVG in the
// screen's own coordinates, so the browser scales it exactly as it scales the picture.

import { svg } from "../lib/dom.js";

/** @import { Gesture } from "../lib/gesture.js" */

const ARROW = "M0 0v22l6-5.5 4 9 4-1.8-4-8.7h8z";

export class PointerOverlay {
  element = svg("svg", { class: "overlay", "aria-hidden": "true" });
  #marks = svg("g", {});
  #arrow = svg("path", { class: "overlay-arrow", d: ARROW, visibility: "hidden" });

  constructor() {
    this.element.append(this.#marks, this.#arrow);
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  resize(width, height) {
    this.element.setAttribute("viewBox", `0 0 ${width} ${height}`);
  }

  /** @param {Gesture | null} gesture null clears the drawing */
  show(gesture) {
    this.#marks.replaceChildren();
    this.#arrow.setAttribute("visibility", gesture ? "visible" : "hidden");
    if (!gesture) return;
    const { points, pressed } = gesture;
    const [x, y] = points[points.length - 1];
    this.#arrow.style.transform = `translate(${x}px, ${y}px)`;
    if (points.length > 1) {
      this.#marks.append(svg("polyline", { class: "overlay-trail", points: points.join(" ") }));
    }
    if (pressed) this.#marks.append(svg("circle", { class: "overlay-click", cx: x, cy: y, r: 20 }));
  }
}
