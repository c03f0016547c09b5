// A request's query and body as fields that a person can read: forms, JSON and multipart. Nothing
// is dropped in silence: repeated names all stay, and whatever could not be decoded gets a note.

import { bytes } from "./format.js";
import { readJson } from "./json-fields.js";

/**
 * @typedef {object} Field
 * @property {"query" | "body"} from
 * @property {string} name
 * @property {string} value
 * @property {boolean} [isFile] the value only describes a file
 * @property {boolean} [isCut] the body ends inside it, so the value may be longer
 */

export const MAX_FIELDS = 10_000;
const TOO_MANY = `Only the first ${MAX_FIELDS.toLocaleString("en")} fields were read.`;
/** Each member of the JSON in a field repeats that field's name. */
const MAX_OPENED_NAME = 1000;
const FORM = "application/x-www-form-urlencoded";
const LOOKS_LIKE_JSON = /^\s*[[{]/;
const PARAMETER = /;\s*([^\s=;]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^;]*))/g;
const MAX_PART_HEAD = 8192;
const PIECE = 8192;

const AMOUNT_NAME =
  /amount|\bamt\b|\bsum(me|a)?\b|total|price|\bcosts?\b|\bfees?\b|\bcents\b|currency|quantity|\bqty\b|betrag|montant|\bimport[eo]\b|\bvalor\b|bedrag|сумма|金額|金额|금액/iu;
const MONEY =
  /^(?:(?:\p{Sc}|[A-Z]{3} ) ?-?\d[\d.,' ]*|-?\d[\d.,' ]*(?:\p{Sc}| [A-Z]{3})|-?\d[\d.,' ]*[.,]\d\d)$/u;
const MAX_MONEY = 40;

/**
 * Whether a field looks like a sum of money, by its name or by its value.
 * @param {Field} field
 */
export function isAmount({ name, value, isFile }) {
  const plain = (/** @type {string} */ text) => text.normalize("NFKC").replace(/\p{DI}/gu, "");
  const words = plain(name).replace(/_|(?<=\p{Ll})(?=\p{Lu})/gu, " ");
  if (AMOUNT_NAME.test(words)) return !isFile;
  return value.length <= MAX_MONEY && MONEY.test(plain(value).trim());
}

/**
 * Bytes as a string with one character for each, which can be split and searched.
 * @param {Uint8Array} data
 */
function octetsOf(data) {
  let octets = "";
  for (let at = 0; at < data.length; at += PIECE) {
    octets += Reflect.apply(String.fromCharCode, null, data.subarray(at, at + PIECE));
  }
  return octets;
}

/** @param {string} octets */
function bytesOf(octets) {
  const data = new Uint8Array(octets.length);
  for (let at = 0; at < data.length; at++) data[at] = octets.charCodeAt(at);
  return data;
}

/** @param {string} octets */
function unescaped(octets) {
  return octets.replace(/%[0-9a-f]{2}/gi, (code) => String.fromCharCode(+`0x${code.slice(1)}`));
}

/**
 * @param {string} header such as `text/plain; charset="utf-8"`
 * @param {string} name
 */
function parameter(header, name) {
  const found = [...header.matchAll(PARAMETER)].find((each) => each[1].toLowerCase() === name);
  return found && (found[2]?.replace(/\\(["\\])/g, "$1") ?? found[3].trim());
}

class Reading {
  /** @type {Field[]} */
  fields = [];
  /** @type {Set<string>} */
  notes = new Set();

  /**
   * @param {string} octets
   * @param {string} [charset]
   * @param {boolean} [isCut] it may end in half a character
   */
  text(octets, charset = "utf-8", isCut = false) {
    const data = bytesOf(octets);
    try {
      const decoder = new TextDecoder(charset, { fatal: true, ignoreBOM: true });
      return decoder.decode(data, { stream: isCut });
    } catch {
      this.notes.add(`Some text could not be read as ${charset}, and is shown as Windows-1252.`);
      return new TextDecoder("windows-1252").decode(data);
    }
  }

  /** @param {Field} field */
  keep(field) {
    if (this.fields.length < MAX_FIELDS) this.fields.push(field);
    else this.notes.add(TOO_MANY);
  }

  /**
   * Keeps a field, or the members of the JSON that it holds.
   * @param {Field} field
   */
  add(field) {
    const { name, value, isCut } = field;
    const mayOpen = LOOKS_LIKE_JSON.test(value) && !isCut && name.length <= MAX_OPENED_NAME;
    if (!mayOpen || !readJson(value, () => {})) {
      this.keep(field);
      return;
    }
    readJson(value, (path, inner) => {
      const joint = path === "" || path.startsWith("[") ? "" : ".";
      this.keep({ ...field, name: `${name}${joint}${path}`, value: inner });
    });
  }

  /**
   * @param {Field["from"]} from
   * @param {string} octets
   * @param {string} [declared] its charset
   * @param {boolean} [isCut]
   */
  form(from, octets, declared, isCut = false) {
    const charset = declared ?? /(?:^|&)_charset_=([\w-]{1,40})(?:&|$)/.exec(octets)?.[1];
    let count = 0;
    for (const { 0: pair, index } of octets.matchAll(/[^&]+/g)) {
      if (count++ > MAX_FIELDS) break;
      const isLast = isCut && index + pair.length === octets.length;
      const whole = isLast ? pair.replace(/%[0-9a-f]?$/i, "") : pair;
      const equals = `${whole}=`.indexOf("=");
      const [name, value] = [whole.slice(0, equals), whole.slice(equals + 1)].map((part) =>
        this.text(unescaped(part.replaceAll("+", " ")), charset, isLast),
      );
      this.add({ from, name, value, isCut: isLast });
    }
  }

  /**
   * @param {string} octets
   * @param {string | undefined} charset
   * @param {boolean} isCut
   */
  json(octets, charset, isCut) {
    const text = this.text(octets, charset, isCut).replace(/^\uFEFF/, "");
    const isWhole = readJson(
      text,
      (name, value, isLast) => this.add({ from: "body", name, value, isCut: isCut && isLast }),
      () => this.notes.has(TOO_MANY),
    );
    if (!isWhole && !isCut) this.notes.add("Not all of the body could be read as JSON.");
  }

  /**
   * @param {string} octets
   * @param {string} boundary
   * @param {boolean} isCut
   */
  multipart(octets, boundary, isCut) {
    const [before, ...parts] = `\r\n${octets}`.split(`\r\n--${boundary}`, MAX_FIELDS + 3);
    const charset = /name="_charset_"\r\n\r\n([\w-]{1,40})\r\n/.exec(octets)?.[1];
    let isSound = isCut || /^--\s*$/.test(parts.at(-1) ?? "");
    isSound &&= before.trim() === "" || parts.length === 0;
    parts.forEach((part, index) => {
      const isLast = index === parts.length - 1;
      if (isLast && /^--\s*$/.test(part)) return;
      const gap = part.slice(0, MAX_PART_HEAD).indexOf("\r\n\r\n");
      if (gap >= 0) this.part(part.slice(0, gap), part.slice(gap + 4), charset, isCut && isLast);
      isSound &&= (gap >= 0 && !part.startsWith("--")) || (isCut && isLast);
    });
    if (!isSound) this.notes.add("Not all of the body could be read as multipart.");
  }

  /**
   * @param {string} head
   * @param {string} content
   * @param {string | undefined} charset
   * @param {boolean} isCut
   */
  part(head, content, charset, isCut) {
    /** @param {string} name */
    const header = (name) => new RegExp(`\r\n${name}:([^\r]*)`, "i").exec(head)?.[1].trim() ?? "";
    const [disposition, type] = [header("content-disposition"), header("content-type")];
    const name = this.text(parameter(disposition, "name") ?? "", charset);
    const file = parameter(disposition, "filename");
    const encoding = header("content-transfer-encoding");
    if (!/^(|7bit|8bit|binary)$/i.test(encoding)) {
      this.notes.add("A part has a transfer encoding, which is not decoded.");
    }
    // A browser sends a Blob of JSON, which is how a script adds such a part, as a file.
    if (file === undefined || /\bjson\b/i.test(type)) {
      const value = this.text(content, parameter(type, "charset") ?? charset, isCut);
      this.add({ from: "body", name, value, isCut });
    } else {
      const facts = [type, bytes(content.length)].filter(Boolean).join(", ");
      const value = `${this.text(file, charset) || "A file with no name"} (${facts})`;
      this.keep({ from: "body", name, value, isFile: true, isCut });
    }
  }

  /**
   * @param {string} octets
   * @param {string} header its Content-Type
   * @param {boolean} isCut
   */
  body(octets, header, isCut) {
    const type = header.split(";")[0].trim().toLowerCase();
    const [charset, boundary] = [parameter(header, "charset"), parameter(header, "boundary")];
    if (type.startsWith("multipart/") && boundary) return this.multipart(octets, boundary, isCut);
    // Programs send JSON under any type, and a site may then read it either way.
    const isJson = /[/+]json$/.test(type) || LOOKS_LIKE_JSON.test(octets);
    const isForm = type === FORM && (!isJson || octets.includes("="));
    if (isJson) this.json(octets, charset, isCut);
    if (isForm) this.form("body", octets, charset, isCut);
    if (isJson && isForm) this.notes.add("The body is shown both as JSON and as a form.");
    if (!isJson && !isForm) this.notes.add("The body is not a form or JSON, so it is not decoded.");
  }
}

/**
 * @param {object} request
 * @param {string} [request.url]
 * @param {Uint8Array} [request.body]
 * @param {string} [request.type] its Content-Type
 * @param {string} [request.encoding] its Content-Encoding
 * @param {boolean} [request.isCut] `body` is only its start
 * @returns {{fields: Field[], notes: string[]}}
 */
export function decodeRequest({ url = "", body, type = "", encoding = "", isCut = false }) {
  const reading = new Reading();
  const query = /\?([^#]*)/.exec(url)?.[1] ?? "";
  reading.form("query", octetsOf(new TextEncoder().encode(query)));
  if (body?.length && !/^(|identity)$/i.test(encoding)) {
    reading.notes.add(`The body is encoded with ${encoding}, so it is not decoded.`);
  } else if (body?.length) {
    reading.body(octetsOf(body), type, isCut);
  }
  if (isCut) reading.notes.add("Only the start of the body was read, so there may be more fields.");
  return { fields: reading.fields, notes: [...reading.notes] };
}
