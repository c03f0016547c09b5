// Text as the worker takes it: short, and free of what its JSON parser refuses.

/** In UTF-16 units. The worker cuts again, at as many bytes. */
export let textMax = 500;

export function limitText(length) {
  textMax = length;
}

export function wellFormed(text) {
  return text.toWellFormed();
}

/** Keeps `times` the limit, for text that will shrink when it is tidied. */
export function cut(text, times = 1) {
  return text
    .slice(0, times * textMax)
    .toWellFormed()
    .replaceAll("\0", "\ufffd");
}

/** On one line, and without the private characters that icon fonts draw as pictures. */
export function tidy(text) {
  return cut(
    cut(text, 64)
      .replace(/[\p{Co}\u200b\u00ad]/gu, "")
      .replace(/\s+/g, " ")
      .trim(),
  );
}
