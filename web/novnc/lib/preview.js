// Reading the start of a held file as text, as a table or as a picture. Markup is only ever text.

export const TEXT_BYTES = 64 * 1024;
export const IMAGE_BYTES = 10_000_000;
export const IMAGE_PIXELS = 25_000_000;
export const MAX_ROWS = 100;
export const MAX_COLUMNS = 30;

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const TEXT_TYPE = /^text\/|[/+](json|xml|javascript|x-ndjson|csv)$/;
const SEPARATORS = [",", ";", "\t", "|"];

/**
 * Goes by what the server found the file to be, never by what it claims.
 * @param {{type: string, size: number}} download
 * @returns {"image" | "table" | "text" | null}
 */
export function previewKind({ type, size }) {
  if (IMAGE_TYPES.includes(type)) return size <= IMAGE_BYTES ? "image" : null;
  if (type.endsWith("/csv")) return "table";
  return TEXT_TYPE.test(type) ? "text" : null;
}

/**
 * Reads no more of a stream than it must.
 * @param {ReadableStream<Uint8Array>} stream
 * @param {number} limit
 */
export async function readStart(stream, limit) {
  const reader = stream.getReader();
  const data = new Uint8Array(limit);
  let size = 0;
  while (size < limit) {
    const { value } = await reader.read();
    if (!value) break;
    data.set(value.subarray(0, limit - size), size);
    size += value.length;
  }
  await reader.cancel();
  return data.subarray(0, size);
}

/**
 * @param {Uint8Array} data
 * @param {boolean} isCut it may end in half a character
 * @returns {{text: string, isGuessed: boolean}}
 */
export function decodeText(data, isCut) {
  const mark = data[0] * 256 + data[1];
  const charset = mark === 0xfffe ? "utf-16le" : mark === 0xfeff ? "utf-16be" : "utf-8";
  try {
    const text = new TextDecoder(charset, { fatal: true }).decode(data, { stream: isCut });
    return { text, isGuessed: false };
  } catch {
    return { text: new TextDecoder("windows-1252").decode(data), isGuessed: true };
  }
}

/**
 * The rows of CSV, with the separator that Excel's first line names, or else whichever its first line
 * has most of.
 * @param {string} csv
 */
export function readTable(csv) {
  const [preface = "", named] = /^sep=([,;\t|])(?:\r\n?|\n)/i.exec(csv) ?? [];
  const text = csv.slice(preface.length);
  const [first] = text.replace(/"[^"]*"/g, "").split(/[\r\n]/, 1);
  const count = (/** @type {string} */ mark) => first.split(mark).length;
  const separator =
    named ?? SEPARATORS.reduce((best, mark) => (count(mark) > count(best) ? mark : best));
  const plain = `[^${separator}\r\n]*`;
  const cell = new RegExp(`(?:"((?:[^"]|"")*)"?)?(${plain})([${separator}]|\r\n?|\n|$)`, "y");
  /** @type {string[][]} */
  const rows = [];
  for (let isNewRow = true; !isNewRow || cell.lastIndex < text.length;) {
    const [, quoted = "", rest, end] = cell.exec(text) ?? [];
    if (isNewRow) rows.push([]);
    rows[rows.length - 1].push(quoted.replaceAll('""', '"') + rest);
    isNewRow = end !== separator;
  }
  return rows;
}
