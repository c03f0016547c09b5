// What a recorded call did with the pointer.

/** @import { SessionEvent } from "../../types/api.js" */
/** @typedef {{points: number[][], pressed: boolean}} Gesture */

const POINTER_METHODS = ["click", "move", "mouse_down", "mouse_up", "drag", "scroll"];
const PRESSING_METHODS = ["click", "mouse_down", "drag"];

/**
 * Where an event moved the pointer, if it did.
 * @param {SessionEvent} event
 * @returns {Gesture | null}
 */
export function gestureOf({ type, data }) {
  if (type !== "call" || !POINTER_METHODS.includes(data?.method)) return null;
  if (data.performed === "no") return null;
  const { x, y, path } = data.params ?? {};
  const points = (Array.isArray(path) ? path : [[x, y]]).filter(
    (point) => Array.isArray(point) && point.length === 2 && point.every(Number.isFinite),
  );
  return points.length ? { points, pressed: PRESSING_METHODS.includes(data.method) } : null;
}
