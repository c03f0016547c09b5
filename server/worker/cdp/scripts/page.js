// Lists a whole frame, or all that is within one element.

import { answer, noteRoots } from "./answer.js";
import { narrow, numbered } from "./items.js";
import { Structure, usableRoot } from "./structure.js";
import { limitText } from "./text.js";
import { lookUp } from "./world.js";

export function main(request, ...roots) {
  limitText(request.max_text);
  noteRoots(roots);
  const { element, stale } = request.target ? lookUp(request.target) : { element: usableRoot() };
  if (stale) return answer(request, { stale });

  const narrowed = request.filter === "interactive" || request.depth;
  const structure = new Structure(element, narrowed ? Infinity : request.max_items);
  const all = narrow(structure.items(), request);
  const items = all.slice(0, request.max_items);
  const frames = new Array();
  items.forEach(({ role, depth, element: node }, after) => {
    if (role === "Iframe" && depth + 1 < (request.depth ?? Infinity))
      frames.push({ node, after, indent: depth + 1 });
  });
  const truncated = structure.walk.truncated || items.length < all.length;
  return answer(request, { items: items.map(numbered), truncated }, frames, structure.walk.hosts);
}
