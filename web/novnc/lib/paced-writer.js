// Output for a terminal that may draw more slowly than a guest prints. A WebSocket cannot be
// paused, so what waits is capped, and a line says where some was dropped.

export const MAX_WAITING = 1024 * 1024;
/** A few screens, so that the end of a flood is always drawn. */
const KEPT = 16 * 1024;
/** It opens with CAN, which ends an escape sequence that the gap has cut in two. */
const GAP = "\x18\x1b[0m\r\n\x1b[7m Output came too fast, and some was dropped here \x1b[0m\r\n";

/**
 * @param {(text: string, done: () => void) => void} draw is given one piece at a time
 * @returns {(text: string) => void}
 */
export function pacedWriter(draw) {
  let waiting = "";
  let drawing = false;

  function drawWaiting() {
    const text = waiting;
    waiting = "";
    drawing = text !== "";
    if (drawing) draw(text, drawWaiting);
  }

  return (text) => {
    waiting += text;
    if (waiting.length > MAX_WAITING) waiting = GAP + waiting.slice(-KEPT);
    if (!drawing) drawWaiting();
  };
}
