// The keys that the live view sends for characters.

import table from "../novnc/core/input/keysymdef.js";

export const KEYS = { Enter: 0xff0d, Tab: 0xff09, Backspace: 0xff08, Esc: 0xff1b, Ctrl: 0xffe3 };
const UNICODE_KEYSYM = 0x01000000;
const UNTYPEABLE = /(?!\t)[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u;

/** @param {number} codePoint */
function keysymOf(codePoint) {
  if (codePoint === 0x09) return KEYS.Tab;
  return codePoint >= 0x20 && codePoint <= 0xff ? codePoint : UNICODE_KEYSYM | codePoint;
}

// noVNC prefers X's older keysyms. Its table of them has mistakes, and toolkits disagree on others.
// It looks up the keys of a real keyboard there too, so the table itself is replaced.
table.lookup = keysymOf;

/**
 * Throws, before anything is typed, if a character has no key.
 * @param {string} text
 */
export function keysymsOf(text) {
  const [wrong] = UNTYPEABLE.exec(text) ?? [];
  if (wrong) {
    const number = wrong.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    throw new Error(`No key gives U+${number}. Send the text through the clipboard.`);
  }
  return [...text].map((character) => keysymOf(character.codePointAt(0) ?? 0));
}
