// The items of an outline, as a flat list in which each has its `depth` and its `element`.

import { attributeOf, tagOf } from "./members.js";
import { CONTROL_ROLES } from "./roles.js";
import { tidy } from "./text.js";
import { numberOf } from "./world.js";

/** A longer address is of no use to read, and none to cut. */
const URL_MAX = 2000;

/** Where a link leads, if that is a place. */
export function urlOf(element) {
  const { href } = element;
  const usable = typeof href === "string" && href.length <= URL_MAX;
  return usable && href && !/^(javascript|data):/.test(href) ? href : undefined;
}

export function headingLevel(element) {
  const given = Number(attributeOf(element, "aria-level") ?? tagOf(element).slice(1));
  return Number.isInteger(given) && given >= 1 ? Math.min(given, 6) : 2;
}

/** The members that only some roles have. */
export function detailsOf(element, role, name) {
  const placeholder = tidy(attributeOf(element, "placeholder") ?? "");
  if (placeholder && placeholder !== name) return { placeholder };
  if (role === "link") return { url: urlOf(element) };
  return role === "heading" ? { level: headingLevel(element) } : {};
}

export function isInteractive(item) {
  return CONTROL_ROLES.has(item.role) || item.clickable === true;
}

/** Leaves what takes input, and the frames that may hold more of it. */
function onlyInteractive(items) {
  const above = new Array();
  return items.filter((item) => {
    while (above.at(-1) >= item.depth) above.pop();
    if (!isInteractive(item) && item.role !== "Iframe") return false;
    item.depth = above.push(item.depth) - 1;
    return true;
  });
}

/** An item at the last level counts those that are left out below it. */
function onlyDownTo(items, levels) {
  let last;
  return items.filter((item) => {
    if (item.depth < levels) return (last = item);
    if (last) last.omitted = (last.omitted ?? 0) + 1;
    return false;
  });
}

/** Applies the request's `filter` and `depth`. A frame's items begin at its `indent`. */
export function narrow(items, { filter, depth = Infinity, indent = 0 }) {
  const kept = filter === "interactive" ? onlyInteractive(items) : items;
  for (const item of kept) item.depth += indent;
  return onlyDownTo(kept, depth);
}

/** As the worker takes it, with its element's number. */
export function numbered({ element, ...item }) {
  return { ...item, ref: numberOf(element) };
}
