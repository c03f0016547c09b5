// A list of cards in which nothing moves under the pointer. A card whose item has gone keeps its
// place and shows how it ended. While the pointer is over the list, the cards down to the one under
// it stay as they are, and whatever arrives goes below them.

import { h, fill, keyedList } from "../lib/dom.js";
import { shorten } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { every } from "../lib/timing.js";

/** @import { Words } from "../lib/describe.js" */

/**
 * @template Item
 * @typedef {import("../lib/dom.js").Row<Item> & {end: () => void}} Card
 */

/** How long an outcome is on show before its card may go. */
const OUTCOME_MS = 10_000;
const SWEEP_MS = 500;
const MAX_OUTCOME = 300;

/**
 * Lays an outcome over a card's footer, so that the card keeps its size.
 * @param {HTMLElement} card
 * @param {Words} outcome
 */
export function showOutcome(card, { icon: name, tone, text, detail }) {
  const footer = card.querySelector("footer");
  if (!footer) return;
  const bar = footer.querySelector("output") ?? footer.appendChild(h("output", { tabindex: -1 }));
  const words = shorten(detail ? `${text}: ${detail}` : text, MAX_OUTCOME);
  if (bar.title === words) return;
  if (footer.contains(document.activeElement)) bar.focus({ preventScroll: true });
  card.classList.add("ended");
  bar.className = tone ?? "";
  bar.title = words;
  fill(bar, icon(name), h("span", {}, words));
}

/**
 * @template {{id: string}} Item
 * @param {HTMLElement} parent
 * @param {(item: Item, signal: AbortSignal) => Card<Item>} create
 * @param {AbortSignal} signal
 * @returns {(items: Item[]) => void}
 */
export function cardList(parent, create, signal) {
  /** @typedef {{id: string, item: Item, card?: Card<Item>, endedAt?: number}} Place */
  /** @type {Place[]} as they are on the page */
  let places = [];
  /** @type {Item[]} */
  let wanted = [];
  /** @type {number | null} */
  let pointerY = null;
  let made = 0;

  const draw = keyedList(
    parent,
    (/** @type {Place} */ place, life) => {
      const card = (place.card = create(place.item, life));
      return { element: card.element, update: () => place.endedAt ?? card.update?.(place.item) };
    },
    signal,
  );

  /** @param {Place} place */
  function isInUse({ card }) {
    if (!card) return false;
    const isReached = pointerY !== null && card.element.getBoundingClientRect().top <= pointerY;
    return isReached || card.element.querySelector("input:focus") !== null;
  }

  /** The wanted order, with each ended card still behind the one that it followed. */
  function inOrder() {
    const live = new Map(places.filter((p) => !p.endedAt).map((p) => [p.item.id, p]));
    const order = wanted.map((item) => live.get(item.id) ?? { id: `${made++}`, item });
    places.forEach((place, index) => {
      if (place.endedAt) order.splice(order.indexOf(places[index - 1]) + 1, 0, place);
    });
    return order;
  }

  function arrange() {
    const now = performance.now();
    const fixed = new Set(places.slice(0, places.findLastIndex(isInUse) + 1));
    const free = inOrder().filter((place) => !fixed.has(place));
    // Time in a hidden tab does not count, since nobody can have read the outcome.
    if (document.hidden) for (const place of free) place.endedAt &&= now;
    places = [...fixed, ...free.filter(({ endedAt = now }) => now - endedAt < OUTCOME_MS)];
    // A shorter list could scroll the page.
    parent.style.minHeight = pointerY === null ? "" : `${parent.getBoundingClientRect().height}px`;
    draw(places);
  }

  for (const type of /** @type {const} */ (["pointerover", "pointermove"])) {
    parent.addEventListener(type, ({ clientY }) => (pointerY = clientY));
  }
  parent.addEventListener("pointerleave", () => (pointerY = null));
  every(SWEEP_MS, signal, arrange);

  return (items) => {
    // An item that moves between two of the server's lists may be in both. The later one counts.
    const byId = new Map(items.map((item) => [item.id, item]));
    wanted = [...byId.values()];
    for (const place of places.filter(({ endedAt }) => !endedAt)) {
      const item = byId.get(place.item.id);
      if (item) {
        place.item = item;
      } else {
        place.endedAt = performance.now();
        place.card?.end();
      }
    }
    arrange();
  };
}
