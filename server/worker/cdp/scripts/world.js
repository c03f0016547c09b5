// What Deskbox's isolated world remembers of its document from one call to the next. Above all it
// numbers elements, and server/worker/cdp/refs.c makes references of those numbers.

import { membersOf } from "./members.js";

function newWorld() {
  const elements = new Map();
  return {
    id: crypto.getRandomValues(new BigUint64Array(1))[0].toString(16),
    count: 0,
    numbers: new WeakMap(),
    elements,
    collector: new FinalizationRegistry((number) => elements.delete(number)),
    closedRoots: new WeakMap(),
  };
}

// The key is a symbol, because an element's id becomes a global name in every world.
const WORLD_KEY = Symbol.for("deskbox");
if (!Reflect.has(globalThis, WORLD_KEY)) Reflect.set(globalThis, WORLD_KEY, newWorld());
export const world = Reflect.get(globalThis, WORLD_KEY);

export function numberOf(element) {
  if (!world.numbers.has(element)) {
    world.numbers.set(element, ++world.count);
    world.elements.set(world.count, new WeakRef(element));
    world.collector.register(element, world.count);
  }
  return world.numbers.get(element);
}

/** Gives {element}, or {stale} with what has gone: the "page" or the "element". */
export function lookUp({ world: id, number }) {
  if (id !== world.id) return { stale: "page" };
  const element = world.elements.get(number)?.deref();
  const { isConnected, ownerDocument } = membersOf(element) ?? {};
  const present = isConnected && ownerDocument === document;
  return present ? { element } : { stale: "element" };
}
