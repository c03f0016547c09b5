// The values in a JSON text, by path. JSON.parse() will not do for a person who must see what a site
// will get: it rounds numbers, keeps one of two members with the same name, and gives nothing of a
// text that is cut off.

const MAX_DEPTH = 64;
const MAX_PATH = 1000;
const SPACE = /[ \t\r\n]*/y;
const SCALAR = /-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][+-]?\d+)?|true|false|null/y;

/**
 * @param {string} text
 * @param {(path: string, value: string, isLast: boolean) => void} onValue `isLast` marks a value
 *   that runs to the end of the text, and so may be only the start of one
 * @param {() => boolean} [hasEnough] stops the reading
 * @returns {boolean} whether all of the text was JSON; if not, the values before the fault were given
 */
export function readJson(text, onValue, hasEnough = () => false) {
  let at = 0;

  /** @param {RegExp} pattern */
  function take(pattern) {
    pattern.lastIndex = at;
    const found = pattern.exec(text)?.[0] ?? "";
    at += found.length;
    return found;
  }

  /** @param {string} mark */
  function skip(mark) {
    take(SPACE);
    if (text[at] !== mark) return false;
    at++;
    return true;
  }

  /** Reads on from an opening quote. It gives null if the string is malformed. */
  function string() {
    const start = at;
    while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
    const isClosed = at < text.length;
    const inner = text.slice(start, at++);
    // A cut may fall inside an escape, whose longest form has six characters.
    for (let cut = 0; cut < (isClosed ? 1 : 6); cut++) {
      try {
        return { value: String(JSON.parse(`"${inner.slice(0, inner.length - cut)}"`)), isClosed };
      } catch {
        continue;
      }
    }
    return null;
  }

  /**
   * @param {string} path
   * @param {number} depth
   * @returns {boolean}
   */
  function value(path, depth) {
    if (depth > MAX_DEPTH || path.length > MAX_PATH || hasEnough()) return false;
    if (skip('"')) {
      const found = string();
      if (found) onValue(path, found.value, !found.isClosed);
      return found?.isClosed ?? false;
    }
    const close = skip("{") ? "}" : skip("[") ? "]" : "";
    if (!close) {
      const scalar = take(SCALAR);
      if (scalar) onValue(path, scalar, /^[.eE+-]{0,2}$/.test(text.slice(at, at + 3)));
      return scalar !== "";
    }
    if (skip(close)) {
      onValue(path, close === "}" ? "{}" : "[]", false);
      return true;
    }
    let index = 0;
    do {
      let inner = `${path}[${index++}]`;
      if (close === "}") {
        const name = skip('"') && string();
        if (!name || !skip(":")) return false;
        inner = path ? `${path}.${name.value}` : name.value;
      }
      if (!value(inner, depth + 1)) return false;
    } while (skip(","));
    return skip(close);
  }

  const isWhole = value("", 0);
  take(SPACE);
  return isWhole && at === text.length;
}
