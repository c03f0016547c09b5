// The objects, streams and pages of a PDF file.

import { Parser, Reference, fromBytes, fromHex, toBytes } from "./pdf-syntax.js";

const STREAM_MAX = 32 << 20;
const PAGE_TREE_DEPTH_MAX = 64;

async function inflate(data) {
  const reader = new Blob([toBytes(data)])
    .stream()
    .pipeThrough(new DecompressionStream("deflate"))
    .getReader();
  let text = "";
  // Many files have bytes after the end of the data. What came before that fault is good.
  const read = () => reader.read().catch(() => ({ value: undefined }));
  for (let piece; (piece = (await read()).value);) {
    text += fromBytes(piece);
    if (text.length > STREAM_MAX) throw new RangeError("A stream of the PDF is too long.");
  }
  return text;
}

function fromBase85(data) {
  const digits = data.split("~")[0].replace(/\s/g, "").replaceAll("z", "!!!!!");
  return digits.replace(/.{1,5}/g, (group) => {
    const word = [...group.padEnd(5, "u")].reduce((sum, d) => sum * 85 + d.charCodeAt(0) - 33, 0);
    const bytes = [24, 16, 8, 0].map((shift) => (word >>> shift) & 255);
    return String.fromCharCode(...bytes.slice(0, group.length - 1));
  });
}

const FILTERS = new Map(
  Object.entries({
    "/FlateDecode": inflate,
    "/ASCII85Decode": fromBase85,
    "/ASCIIHexDecode": fromHex,
  }),
);

export class PdfFile {
  /** Where each object is written, as {text, at}, and its `value` once that has been read. */
  #objects = new Map();
  #streamStarts = new Map();
  #text;
  /** The dictionary of each page, with what it inherits. */
  pages = new Array();

  /** Objects are found by their headers, which also works where the file's own index is wrong. */
  static async open(text) {
    const file = new PdfFile();
    file.#text = text;
    let root;
    const marks = /(?<!\d)(\d{1,10})\s+\d{1,5}\s+obj\b|\btrailer\b/g;
    for (let mark; (mark = marks.exec(text));) {
      const parser = new Parser(text, marks.lastIndex);
      const value = parser.next();
      if (mark[1]) file.#objects.set(Number(mark[1]), { value });
      if (value?.Encrypt) throw new Error("The PDF is encrypted.");
      root = value?.Root ?? root;
      marks.lastIndex = parser.at;
      if (!parser.match(/\s*stream\r?\n?/y)) continue;
      file.#streamStarts.set(value, parser.at);
      marks.lastIndex = file.#streamEnd(value, parser.at);
      if (value.Type === "/ObjStm") await file.#unpack(value);
    }
    file.#addPages(file.get(file.get(root).Pages), {}, new Set(), 0);
    return file;
  }

  /** Follows a reference. Any other value is itself. */
  get(value) {
    if (!(value instanceof Reference)) return value;
    const object = this.#objects.get(value.number);
    return object && (object.value ??= new Parser(object.text, object.at).next());
  }

  /** An array's members, or a single value as an array of one. */
  list(value) {
    return [this.get(value) ?? []].flat().map((member) => this.get(member));
  }

  /** The decoded bytes of a stream, or none if the value is not one. */
  async data(stream) {
    const start = this.#streamStarts.get(stream);
    if (start === undefined) return "";
    let data = this.#text.slice(start, this.#streamEnd(stream, start));
    for (const name of this.list(stream.Filter)) {
      const decode = FILTERS.get(name);
      if (!decode) throw new Error(`The PDF uses the filter ${name}.`);
      data = await decode(data);
    }
    return data;
  }

  #streamEnd(stream, start) {
    const end = start + this.get(stream.Length);
    if (end >= start && new Parser(this.#text, end).match(/\s*endstream/y)) return end;
    const found = this.#text.indexOf("endstream", start);
    return found < 0 ? this.#text.length : found;
  }

  async #unpack(stream) {
    const text = await this.data(stream);
    const header = new Parser(text);
    for (let i = 0; i < stream.N && header.at < text.length; i++)
      this.#objects.set(header.next(), { text, at: stream.First + header.next() });
  }

  #addPages(node, inherited, seen, depth) {
    if (!node || seen.has(node) || depth > PAGE_TREE_DEPTH_MAX) return;
    seen.add(node);
    const merged = { ...inherited, ...node };
    if (!node.Kids) this.pages.push(merged);
    for (const kid of this.list(node.Kids)) this.#addPages(kid, merged, seen, depth + 1);
  }
}
