// Answers one question about the element that a reference names. server/worker/cdp/element.c asks.

import { aim, bringIntoView, contains, describe, passFrame } from "./aim.js";
import { Refusal, controlOf, fieldOf } from "./form.js";
import { closestOf, fitsSelector, membersOf } from "./members.js";
import { checkOf } from "./names.js";
import { nextFrame } from "./paint.js";
import { CONTROL_ROLES, roleOf } from "./roles.js";
import { cut, tidy, wellFormed } from "./text.js";
import { shadowOf } from "./tree.js";
import { lookUp, world } from "./world.js";

const ROW_TEXT_MAX = 2000;

/** With the text of its row, if it is in one, which is all that tells one "Delete" from the next. */
function identify(element) {
  const { parentElement } = membersOf(element);
  const row = membersOf(closestOf(parentElement, "tr, li, [role=row], [role=listitem]"));
  const short = row && row.textContent.length <= ROW_TEXT_MAX;
  const [described, context] = [describe(element), short ? tidy(row.innerText ?? "") : ""];
  return { ...described, context: context === described.name ? "" : context };
}

function focusedElement() {
  let element = document.activeElement;
  while (element && shadowOf(element)?.activeElement) element = shadowOf(element).activeElement;
  return element;
}

/** `cover` is whatever has the focus in its place. */
function focusOn(field) {
  const active = field.getRootNode().activeElement;
  const within = active && contains(field, active) && !fitsSelector(active, "iframe, a, button");
  const around = field.isContentEditable && active?.isContentEditable && active.contains(field);
  if ((within || around) && document.hasFocus()) return {};
  const other = focusedElement();
  const named = other && other !== document.body && other !== field;
  return { obstacle: "unfocused", cover: named ? describe(other) : undefined };
}

/** Select all would take the whole editor, and not only this part of it. */
function checkWhole(field) {
  if (
    field.isContentEditable &&
    membersOf(field.parentElement)?.isContentEditable &&
    roleOf(field) !== "textbox"
  )
    throw new Refusal("is only a part of an editor; fill the editor, or click here and type");
}

function planOf(steps) {
  return { steps: steps.map((step) => (typeof step === "string" ? { name: step } : step)) };
}

/** A heading or a cell that holds nothing but a link stands for that link. */
function controlWithin(element) {
  const inner = CONTROL_ROLES.has(roleOf(element))
    ? []
    : membersOf(element).querySelectorAll("a[href], button");
  const text = (node) => tidy(membersOf(node).innerText ?? "");
  const whole = inner.length === 1 && text(inner[0]) && text(inner[0]) === text(element);
  return whole && getComputedStyle(element).cursor !== "pointer" ? inner[0] : element;
}

function fileInputOf(element) {
  const field = fieldOf(element);
  return field instanceof HTMLInputElement && field.type === "file" ? field : null;
}

/** Chromium gives a page any path as a file, and fails only when that is read. */
async function findUnreadable(files) {
  for (const [index, file] of [...files].entries()) {
    const reader = file.stream().getReader();
    const readable = await reader.read().then(
      () => reader.cancel().then(() => true),
      () => false,
    );
    if (!readable) return index;
  }
  return -1;
}

const QUESTIONS = {
  describe: (element) => ({ element: identify(element), url: cut(location.href, 4) }),

  scroll: (element) => (bringIntoView(element, "center") ? {} : { obstacle: "hidden" }),

  aim(element, request) {
    const list = element instanceof HTMLOptionElement && element.closest("select");
    if (list && !request.part && !element.getClientRects().length)
      throw new Refusal("is an option of a <select>; use select on the list");
    const own = request.field ? fieldOf(element) : controlWithin(element);
    const part = request.part && lookUp({ world: world.id, number: request.part }).element;
    if (request.part && !part) return { obstacle: "hidden" };
    return {
      ...aim(part || own, request),
      element: request.approved ? identify(element) : undefined,
    };
  },

  plan(element, request) {
    const field = fieldOf(element);
    const steps = controlOf(field, request).steps();
    Object.assign(world, { unheard: undefined, parts: 0 });
    checkWhole(field);
    if (fitsSelector(field, ":disabled")) throw new Refusal("is disabled");
    return planOf(steps);
  },

  plan_more(element, request) {
    if (world.keysDue) return { obstacle: "unchanged" };
    return planOf(controlOf(fieldOf(element), request).moreSteps());
  },

  /** A field may be read-only until it has the focus. */
  await_focus(element) {
    const field = fieldOf(element);
    const found = focusOn(field);
    return !found.obstacle && field.readOnly ? { obstacle: "readonly" } : found;
  },

  /** The page may draw the field anew when it gets the focus, so that comes first. */
  async focus(element, request) {
    const field = fieldOf(element);
    field.focus({ preventScroll: true });
    await nextFrame();
    const found = QUESTIONS.await_focus(element);
    if (!found.obstacle) controlOf(field, request).prepare();
    return found;
  },

  check(element, request) {
    const control = controlOf(fieldOf(element), request);
    const done = control.isDone() && world.unheard !== control.element;
    return { ...control.result(), obstacle: done ? undefined : "unchanged" };
  },

  async files(element, request, probe) {
    const input = fileInputOf(element);
    const field = fieldOf(element);
    if (!input && (checkOf(field, roleOf(field)) || fitsSelector(field, "select, textarea")))
      throw new Refusal("takes no files; name a file input, or the button that opens one");
    if (input?.matches(":disabled")) throw new Refusal("is disabled");
    if (input?.webkitdirectory) throw new Refusal("takes a folder, which upload cannot give");
    if (input && !input.multiple && request.count > 1) throw new Refusal("takes only one file");
    return { unreadable: await findUnreadable(probe.files) };
  },
};

/** `given` is a node that the worker has: the next frame on the way, or an input with files. */
export async function main(request, given) {
  if (request.ask === "frame")
    return JSON.stringify({ ...passFrame(request, given), world: world.id });
  if (request.ask === "probe")
    return Object.assign(document.createElement("input"), { type: "file", multiple: true });
  if (request.again && document.documentElement) await nextFrame();
  const { element, stale } = lookUp(request.target);
  if (request.ask === "input") return element && fileInputOf(element);
  try {
    const found = stale ? { stale } : await QUESTIONS[request.ask](element, request, given);
    return JSON.stringify({ ...found, world: world.id });
  } catch (error) {
    if (error instanceof Refusal) return JSON.stringify({ refusal: wellFormed(error.message) });
    throw error;
  }
}
