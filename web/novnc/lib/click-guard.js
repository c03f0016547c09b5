// Keeps a press from landing on something that has only just come to be there. The buttons of a
// guarded element are inert until it has been on show, unmoved and unchanged, for STILL_MS.
//
// Positions are measured in every frame, so the cause of a move does not matter and nobody has to
// report one. A press counts from its start: one that began too early is refused however late it ends.

export const STILL_MS = 700;
/** A button that only opens or closes something does no harm. */
const BUTTONS = "button:not([aria-expanded])";
const GUARDED = "guarded";

/**
 * @typedef {object} Guard
 * @property {string} place where the element and its buttons were last seen, or "" if nowhere
 * @property {number} since when they were first on the screen there; Infinity until they are
 * @property {MutationObserver} changes
 * @property {{button: Element, at: number} | null} key the press that the next click will end
 */

/** @type {WeakMap<Element, Guard>} */
const guards = new WeakMap();
let isWatching = false;
/** @type {number | null} when the pointer went down. A tap ends on whatever is under it by then. */
let pointerDownAt = null;

/** @param {Event} event */
const onPointerDown = ({ timeStamp }) => (pointerDownAt = timeStamp);

/** @param {Element} element */
function placeOf(element) {
  const modal = document.querySelector(":modal");
  const isCovered = modal && !element.closest(":modal");
  if (document.hidden || isCovered || element.getClientRects().length === 0) return "";
  const boxes = [element, ...element.querySelectorAll(BUTTONS)].map((each) => {
    const { x, y, width, height } = each.getBoundingClientRect();
    return [x, y, width, height].map(Math.round);
  });
  return boxes.join(" ");
}

/**
 * A countdown changes all the time, and says nothing new.
 * @param {MutationRecord} change
 */
function isNews({ target }) {
  return !(target instanceof Element ? target : target.parentElement)?.closest("[role=timer]");
}

/**
 * @param {Element} element
 * @param {Guard} guard
 * @returns {boolean} whether it is where it was, and as it was
 */
function measure(element, guard) {
  const place = placeOf(element);
  const hasChanged = guard.changes.takeRecords().some(isNews);
  const isStill = place !== "" && place === guard.place && !hasChanged;
  guard.place = hasChanged ? "" : place;
  if (!isStill) guard.since = Infinity;
  return isStill;
}

/**
 * @param {Element} element
 * @param {Guard} guard
 */
function mark(element, guard) {
  const inert = performance.now() - guard.since >= STILL_MS ? null : "true";
  for (const button of element.querySelectorAll(BUTTONS)) {
    if (button.ariaDisabled !== inert) button.ariaDisabled = inert;
  }
}

/** @returns {[Element, Guard][]} */
function guardedNow() {
  return [...document.getElementsByClassName(GUARDED)].flatMap((element) => {
    const guard = guards.get(element);
    return guard ? [[element, guard]] : [];
  });
}

function onFrame() {
  const all = guardedNow();
  for (const [element, guard] of all) {
    // The time starts a frame after the move, since on a busy page the paint may be long in coming.
    if (measure(element, guard)) guard.since = Math.min(guard.since, performance.now());
  }
  for (const [element, guard] of all) mark(element, guard);
  isWatching = all.length > 0;
  if (isWatching) requestAnimationFrame(onFrame);
}

function watch() {
  if (isWatching) return;
  isWatching = true;
  requestAnimationFrame(onFrame);
}

/** A hidden tab has no frames. */
function onVisibilityChange() {
  for (const [, guard] of guardedNow()) Object.assign(guard, { place: "", since: Infinity });
}

/**
 * Guards the buttons in an element, present and future, for as long as it lives. While they are
 * inert they have `aria-disabled`.
 * @template {HTMLElement} Guarded
 * @param {Guarded} element
 * @returns {Guarded}
 */
export function guardClicks(element) {
  const restart = () => {
    Object.assign(guard, { place: "", since: Infinity });
    mark(element, guard);
  };
  const changes = new MutationObserver((records) => records.some(isNews) && restart());
  /** @type {Guard} */
  const guard = { place: "", since: Infinity, changes, key: null };
  /** @param {Event} event */
  const buttonOf = ({ target }) => (target instanceof Element ? target.closest(BUTTONS) : null);

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (event.key !== "Enter" && event.key !== " ") return;
    const button = buttonOf(event);
    // A key that is held down was pressed for whatever had the focus then.
    guard.key = button && { button, at: event.repeat ? -Infinity : event.timeStamp };
  }

  /** @param {MouseEvent} event */
  function onClick(event) {
    const button = buttonOf(event);
    if (!button) return;
    const keyDownAt = guard.key?.button === button ? guard.key.at : null;
    // A screen reader clicks without pressing anything.
    const pressedAt = (event.detail > 0 ? pointerDownAt : keyDownAt) ?? event.timeStamp;
    guard.key = pointerDownAt = null;
    if (measure(element, guard) && pressedAt - guard.since >= STILL_MS) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  }

  guards.set(element, guard);
  element.classList.add(GUARDED);
  document.addEventListener("visibilitychange", onVisibilityChange);
  document.addEventListener("pointerdown", onPointerDown, { capture: true });
  element.addEventListener("keydown", onKey, { capture: true });
  element.addEventListener("click", onClick, { capture: true });
  changes.observe(element, { subtree: true, childList: true, characterData: true });
  // This fires whenever the element enters the page.
  new ResizeObserver(watch).observe(element);
  restart();
  return element;
}
