// A script's answer to server/worker/cdp/scan.c, which runs it in one frame after another.

import { shadowOf } from "./tree.js";
import { world } from "./world.js";

/** Of the elements that the worker is asked to look into, with all of their attributes. */
const HOSTS_MAX = 4096;
const ATTRIBUTE_TEXT_MAX = 1 << 20;

export const HOLDS_VIEWER = document.contentType === "application/pdf";
export const FRAMES = /^(iframe|frame|object|embed)$/;
export const SHADOW_HOSTS =
  /-|^(article|aside|blockquote|body|div|footer|h[1-6]|header|main|nav|p|section|span)$/;

/** Takes the closed shadow roots that the worker found in the hosts of an earlier answer. */
export function noteRoots(roots) {
  for (const root of roots) world.closedRoots.set(root.host, root);
}

function attributeText(element) {
  const size = (sum, name) => sum + name.length + element.getAttribute(name)?.length;
  return element.getAttributeNames().reduce(size, 0) || 0;
}

function hostsWithinLimits(candidates) {
  const hosts = [];
  let textLeft = ATTRIBUTE_TEXT_MAX;
  for (const node of candidates) {
    if (!(node instanceof HTMLElement) || shadowOf(node) || hosts.length === HOSTS_MAX) continue;
    const size = attributeText(node);
    if (size > textLeft) continue;
    textLeft -= size;
    hosts.push(node);
  }
  return hosts;
}

/**
 * `frames` has the `node` of each frame to be read next, and what the worker needs to know of it.
 * `hosts` are the elements that may have a closed shadow tree. The new node comes before the
 * others, so that its id is the highest that Chromium had given.
 */
export function answer(request, report, frames = new Array(), hosts = new Array()) {
  const first = frames.slice(0, request.max_frames + 1);
  const described = first.map((frame) => ({ ...frame, node: undefined }));
  return [
    JSON.stringify({ ...report, world: world.id, holds_pdf: HOLDS_VIEWER, frames: described }),
    new Text(),
    first.map(({ node }) => node),
    hostsWithinLimits(hosts),
  ];
}
