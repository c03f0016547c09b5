// The agent's pointer and clicks, drawn over a picture of the screen. The drawing is an SVG in the
// screen's own coordinates, so the browser scales it exactly as it scales the picture.

/** @import { SessionEvent } from "../../types/api.js" */
/** @typedef {{points: number[][], pressed: boolean}} Gesture */

const SVG_NAMESPACE = "http://www.w3.org/2000/svg";
const ARROW = "M0 0v22l6-5.5 4 9 4-1.8-4-8.7h8z";
const POINTER_METHODS = ["click", "move", "mouse_down", "mouse_up", "drag", "scroll"];
const PRESSING_METHODS = ["click", "mouse_down", "drag"];

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 */
function shape(tag, attributes) {
  const element = /** @type {SVGElement} */ (document.createElementNS(SVG_NAMESPACE, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  return element;
}

/**
 * Where an event moved the pointer, if it did.
 * @param {SessionEvent} event
 * @returns {Gesture | null}
 */
export function gestureOf({ type, data }) {
  if (type !== "call" || !POINTER_METHODS.includes(data?.method)) return null;
  const { x, y, path } = data.params ?? {};
  const points = (Array.isArray(path) ? path : [[x, y]]).filter(
    (point) => Array.isArray(point) && point.length === 2 && point.every(Number.isFinite),
  );
  return points.length ? { points, pressed: PRESSING_METHODS.includes(data.method) } : null;
}

export class PointerOverlay {
  element = shape("svg", { class: "overlay", "aria-hidden": "true" });
  #marks = shape("g", {});
  #arrow = shape("path", { class: "overlay-arrow", d: ARROW, visibility: "hidden" });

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
      this.#marks.append(shape("polyline", { class: "overlay-trail", points: points.join(" ") }));
    }
    if (pressed)
      this.#marks.append(shape("circle", { class: "overlay-click", cx: x, cy: y, r: 20 }));
  }
}
