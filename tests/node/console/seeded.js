// Random choices that a seed repeats.

import { createHash } from "node:crypto";

export function seeded(seed) {
  let count = 0;
  /** A whole number from 0 up to, but not including, `limit`. */
  const below = (limit) =>
    createHash("sha256").update(`${seed} ${count++}`).digest().readUInt32BE() % limit;
  return {
    below,
    pick: (items) => items[below(items.length)],
    /** Up to `most` things. */
    some: (most, make) => Array.from({ length: below(most + 1) }, make),
  };
}
