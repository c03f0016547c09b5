// Building elements. Strings only ever become text nodes or attribute values, so nothing that a
// guest or a web page wrote can turn into markup.

/** @typedef {Node | string | number | null | undefined | false} Child */

/**
 * Makes an element. A function-valued attribute such as `onclick` becomes a listener, `true` an
 * empty attribute, and `false`, `null` and `undefined` are left out, also among the children.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, unknown>} [attributes]
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") {
      element.addEventListener(name.slice("on".length), /** @type {EventListener} */ (value));
    } else if (isPresent(value)) {
      element.setAttribute(name, value === true ? "" : String(value));
    }
  }
  fill(element, ...children);
  return element;
}

/**
 * Makes an SVG element.
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Node} children
 */
export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return /** @type {SVGElement} */ (element);
}

/** @param {unknown} value */
function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

/**
 * Replaces an element's children.
 * @param {Element} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const present = children.filter(isPresent);
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : `${child}`)));
}

/**
 * A part of the page that is rebuilt only when what it shows has changed, so that a refresh keeps
 * the focus, a selection and half-typed text.
 * @template State
 * @param {Element} element
 * @param {(state: State) => Child[]} render
 * @returns {(state: State) => void}
 */
export function slot(element, render) {
  let shown = "";
  return (state) => {
    const key = JSON.stringify([state]);
    if (key !== shown) {
      shown = key;
      fill(element, ...render(state));
    }
  };
}

/**
 * @template Item
 * @typedef {{element: HTMLElement, update?: (item: Item) => void}} Row
 */

/**
 * Keeps one row per item in `parent`, in order. A row lives until its item leaves the list or
 * `signal` aborts, and is given a signal that says so.
 * @template {{id: string}} Item
 * @param {Element} parent
 * @param {(item: Item, signal: AbortSignal) => Row<Item>} create
 * @param {AbortSignal} signal
 * @returns {(items: Item[]) => void}
 */
export function keyedList(parent, create, signal) {
  /** @type {Map<string, {row: Row<Item>, life: AbortController}>} */
  const rows = new Map();
  signal.addEventListener("abort", () => rows.forEach(({ life }) => life.abort()));
  return (items) => {
    const wanted = new Set(items.map((item) => item.id));
    for (const [id, { row, life }] of rows) {
      if (!wanted.has(id)) {
        life.abort();
        row.element.remove();
        rows.delete(id);
      }
    }
    items.forEach((item, index) => {
      let entry = rows.get(item.id);
      if (!entry) {
        const life = new AbortController();
        entry = { row: create(item, life.signal), life };
        rows.set(item.id, entry);
      }
      entry.row.update?.(item);
      if (parent.children[index] !== entry.row.element) {
        parent.insertBefore(entry.row.element, parent.children[index] ?? null);
      }
    });
  };
}

/**
 * Points an image at a blob. Images are fetched rather than linked because they need the token.
 * @param {HTMLImageElement} image
 * @param {Blob} blob
 */
export async function showBlob(image, blob) {
  const url = URL.createObjectURL(blob);
  image.src = url;
  try {
    await image.decode();
  } finally {
    URL.revokeObjectURL(url);
  }
}

/**
 * Hands a blob to the browser as a download.
 * @param {Blob} blob
 * @param {string} name
 */
export function saveBlob(blob, name) {
  const url = URL.createObjectURL(new Blob([blob], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
