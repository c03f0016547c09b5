// The syntax of PDF (ISO 32000, clause 7), which files, pages and character maps share.
//
// Input is a string with one character for each byte. A name becomes a string that begins with a
// slash, a string one that begins with a parenthesis, and a keyword itself. A dictionary becomes
// an object without a prototype.

const NESTING_MAX = 64;

const SPACE = /(?:[\0\t\n\f\r ]+|%[^\r\n]*)*/y;
const REFERENCE = /(\d+)\s+\d+\s+R(?![A-Za-z])/y;
const TOKEN = /<<|>>|<[^<>]*>|\/?[^\0\t\n\f\r ()<>[\]{}/%]+|[^]/y;
const ESCAPES = { n: "\n", r: "\r", t: "\t", b: "\b", f: "\f" };

export class Reference {
  constructor(number) {
    this.number = number;
  }
}

export function fromHex(digits) {
  const pairs = digits.replace(/[^0-9a-f]/gi, "").match(/..?/g) ?? [];
  return pairs.map((pair) => String.fromCharCode(parseInt(pair.padEnd(2, "0"), 16))).join("");
}

export function fromBytes(bytes) {
  const PIECE = 8192;
  const pieces = [];
  for (let at = 0; at < bytes.length; at += PIECE)
    pieces.push(String.fromCharCode.apply(null, bytes.subarray(at, at + PIECE)));
  return pieces.join("");
}

export function toBytes(text) {
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** The bytes of a string value, or none if it is not one. */
export function stringOf(value) {
  return typeof value === "string" && value[0] === "(" ? value.slice(1) : "";
}

export class Parser {
  constructor(text, at = 0) {
    this.text = text;
    this.at = at;
  }

  /** Takes what a sticky pattern matches here. */
  match(pattern) {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text);
    if (found) this.at = pattern.lastIndex;
    return found;
  }

  /** The next value or keyword, or undefined at the end. */
  next(depth = 0) {
    if (depth > NESTING_MAX) throw new RangeError("The PDF's values are nested too deeply.");
    this.match(SPACE);
    const reference = this.match(REFERENCE);
    if (reference) return new Reference(Number(reference[1]));
    const token = this.match(TOKEN)?.[0];
    if (token === undefined) return undefined;
    if (token === "(") return `(${this.#literal()}`;
    if (token === "[") return this.#until("]", depth);
    if (token === "<<") return this.#dictionary(depth);
    if (token[0] === "<") return `(${fromHex(token)}`;
    if (token[0] === "/") return token.replace(/#([0-9a-f]{2})/gi, (_, hex) => fromHex(hex));
    return /^[-+.\d]/.test(token) ? parseFloat(token) || 0 : token;
  }

  /** Each keyword with the values before it, as pages and character maps are written. */
  *operations() {
    let operands = new Array();
    for (let value; (value = this.next()) !== undefined;) {
      if (typeof value !== "string" || value[0] === "/" || value[0] === "(") {
        operands.push(value);
        continue;
      }
      if (value === "ID") this.match(/[^]*?\sEI(?=\s|$)/y); // An image's own bytes follow.
      yield { operator: value, operands };
      operands = [];
    }
  }

  #until(closer, depth) {
    const values = [];
    for (let value; (value = this.next(depth + 1)) !== undefined && value !== closer;)
      values.push(value);
    return values;
  }

  #dictionary(depth) {
    const values = this.#until(">>", depth);
    const dictionary = Object.create(null);
    for (let i = 0; i < values.length; i += 2)
      if (typeof values[i] === "string") dictionary[values[i].slice(1)] = values[i + 1];
    return dictionary;
  }

  #literal() {
    const start = this.at;
    for (let open = 1; open > 0 && this.at < this.text.length; this.at++) {
      const character = this.text[this.at];
      if (character === "\\") this.at++;
      else open += Number(character === "(") - Number(character === ")");
    }
    return this.text
      .slice(start, this.at - 1)
      .replace(/\\(?:([0-7]{1,3})|\r\n?|\n|([^]))/g, (_, octal, other = "") =>
        octal ? String.fromCharCode(parseInt(octal, 8) & 255) : (ESCAPES[other] ?? other),
      );
  }
}
