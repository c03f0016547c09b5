// Answers once the page has handled its input and drawn a frame, and says how much longer a
// reaction may be expected.
//
// It sets no timer and asks for no animation frame, because a page could count those by their ids.

import { encloses, membersOf } from "./members.js";
import { nextFrame } from "./paint.js";

// Searches and checks usually follow the last keystroke by 150 to 500 ms.
const DEBOUNCE_MS = 560;
// How long input may take to change the page, before it is taken to do nothing.
const REACTION_MS = 350;
// Chromium shows a new title after 200 ms, and stops showing a link's address after 250 ms.
const BROWSER_MS = 280;
// A longer animation is not the way to a result, but a countdown or a decoration.
const ANIMATION_MAX_MS = 2000;
// The action's age was taken on the host, and a busy guest runs this script that much later.
const TRANSIT_MS = 500;

function onInput(types, listener) {
  for (const type of types) {
    addEventListener(type, (event) => event.isTrusted && listener(event), {
      capture: true,
      passive: true,
    });
  }
}

// Notes when a field was last edited, and when input came that has changed nothing so far. A change
// within the control that was pressed, such as a new label, only acknowledges the press.
function listen() {
  const state = { editedAt: -Infinity, unansweredAt: -Infinity, browserAt: -Infinity };
  state.title = document.title;
  let control = null;
  const observer = new MutationObserver((changes) => {
    if (changes.every(({ target }) => encloses(control, target) || !target.isConnected)) return;
    state.unansweredAt = -Infinity;
    observer.disconnect();
  });
  onInput(["beforeinput", "input"], () => (state.editedAt = performance.now()));
  onInput(
    ["pointerover"],
    ({ target }) => (state.link = membersOf(target).closest?.("a[href]") ?? state.link),
  );
  onInput(["pointerdown", "keydown"], ({ target }) => {
    control = membersOf(target).closest?.("a, button, input, [role=button]");
    state.unansweredAt = performance.now();
    observer.observe(document, {
      subtree: true,
      childList: true,
      attributes: true,
      characterData: true,
    });
  });
  return state;
}

// Notes a change that Chromium has yet to show around the page.
function reviewBrowser(state) {
  const linkLeft = state.link && !state.link.matches(":hover");
  if (linkLeft || state.title !== document.title) state.browserAt = performance.now();
  if (linkLeft) state.link = null;
  state.title = document.title;
}

function animationsLeftMs(actionAgeMs) {
  let most = 0;
  for (const { playState, startTime, currentTime, effect } of document.getAnimations()) {
    const age = startTime === null ? 0 : Number(document.timeline.currentTime) - Number(startTime);
    const left = Number(effect?.getComputedTiming().endTime) - Number(currentTime);
    if (playState === "running" && age <= actionAgeMs && age + left <= ANIMATION_MAX_MS) {
      most = Math.max(most, left);
    }
  }
  return most;
}

// The page's own shorter timers fire first, however far behind a busy guest is.
function waitUntil(time) {
  const ms = Math.max(1, Math.ceil(time - performance.now()));
  return new Promise((resolve) => (AbortSignal.timeout(ms).onabort = resolve));
}

// Waits until `pauseMs` after the page has handled an edit. We hear of an edit before the page's
// handlers run, so one that comes while we wait is counted from when we next run.
async function pauseAfterEdit(state, askedAt, pauseMs) {
  const handledAt = state.editedAt > askedAt ? performance.now() : askedAt;
  await waitUntil(handledAt + pauseMs);
  if (state.editedAt > handledAt) await waitUntil(performance.now() + pauseMs);
}

export async function main(actionAgeMs, pauseMs) {
  const askedAt = performance.now();
  const wasListening = Object.hasOwn(globalThis, "deskboxInput");
  if (!wasListening) globalThis.deskboxInput = listen();
  if (document.visibilityState === "visible" && document.documentElement) {
    await nextFrame();
    if (pauseMs) await pauseAfterEdit(globalThis.deskboxInput, askedAt, pauseMs);
  }

  reviewBrowser(globalThis.deskboxInput);
  const { editedAt, unansweredAt, browserAt } = globalThis.deskboxInput;
  const now = performance.now();
  const focused = document.hasFocus();
  // Input that went to a frame within the page, or came before we listened, may have been an edit.
  const unheard =
    focused &&
    (membersOf(document.activeElement)?.matches("iframe, frame") ||
      (!wasListening && now > actionAgeMs));
  const waitMs = Math.max(
    animationsLeftMs(actionAgeMs + TRANSIT_MS + now - askedAt),
    editedAt + DEBOUNCE_MS - now,
    unansweredAt + REACTION_MS - now,
    browserAt + BROWSER_MS - now,
  );
  return { focused, wait_ms: Math.ceil(waitMs), after_action_ms: unheard ? DEBOUNCE_MS : 0 };
}
