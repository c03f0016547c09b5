// Waits for the page to draw, without an animation frame, whose id a page could count.

// A window that is covered or minimised draws no frames.
const FRAME_TIMEOUT_MS = 500;

// An observer reports on its target once, just after the next frame.
export function nextFrame() {
  return new Promise((resolve) => {
    const observer = new IntersectionObserver(() => resolve(observer.disconnect()));
    observer.observe(document.documentElement);
    AbortSignal.timeout(FRAME_TIMEOUT_MS).onabort = resolve;
  });
}
