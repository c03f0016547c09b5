// Turns the strings that a PDF shows in a font into text and widths.

import { Parser, stringOf, toBytes } from "./pdf-syntax.js";

const CODE_MAX = 0xffff;

const GLYPHS = new Map(
  Object.entries({
    space: " ", exclam: "!", quotedbl: '"', numbersign: "#", dollar: "$", percent: "%",
    ampersand: "&", quotesingle: "'", parenleft: "(", parenright: ")", asterisk: "*", plus: "+",
    comma: ",", hyphen: "-", period: ".", slash: "/", zero: "0", one: "1", two: "2", three: "3",
    four: "4", five: "5", six: "6", seven: "7", eight: "8", nine: "9", colon: ":", semicolon: ";",
    less: "<", equal: "=", greater: ">", question: "?", at: "@", bracketleft: "[",
    bracketright: "]", underscore: "_", fi: "fi", fl: "fl", ff: "ff", ffi: "ffi", ffl: "ffl",
    quoteleft: "\u2018", quoteright: "\u2019", quotedblleft: "\u201c", quotedblright: "\u201d",
    endash: "\u2013", emdash: "\u2014", bullet: "\u2022", minus: "\u2212", Euro: "\u20ac",
    sterling: "\u00a3", germandbls: "\u00df",
  }),
);

const ACCENTS = new Map(
  Object.entries({
    grave: "\u0300", acute: "\u0301", circumflex: "\u0302", tilde: "\u0303", dieresis: "\u0308",
    ring: "\u030a", caron: "\u030c", cedilla: "\u0327",
  }),
);

function glyphText(name) {
  if (name.length === 1) return name;
  if (/^uni[0-9A-F]{4}$/.test(name)) return String.fromCharCode(parseInt(name.slice(3), 16));
  const accent = ACCENTS.get(name.slice(1));
  return accent ? (name[0] + accent).normalize() : GLYPHS.get(name);
}

function codeOf(bytes) {
  return [...bytes].reduce((code, byte) => code * 256 + byte.charCodeAt(0), 0);
}

function fromUtf16(bytes) {
  return bytes.length === 1 ? bytes : new TextDecoder("utf-16be").decode(toBytes(bytes));
}

/** Adds what a ToUnicode map says to `texts`. */
function readCharacterMap(source, texts) {
  for (const { operator, operands } of new Parser(source).operations()) {
    for (let i = 0; operator === "endbfchar" && i < operands.length; i += 2)
      texts.set(codeOf(stringOf(operands[i])), fromUtf16(stringOf(operands[i + 1])));
    for (let i = 0; operator === "endbfrange" && i < operands.length; i += 3) {
      const [first, last] = [operands[i], operands[i + 1]].map((end) => codeOf(stringOf(end)));
      const target = operands[i + 2];
      const base = fromUtf16(stringOf(target));
      const shifted = (by) =>
        base.slice(0, -1) + String.fromCharCode(base.charCodeAt(base.length - 1) + by);
      for (let code = first; code <= Math.min(last, CODE_MAX); code++)
        texts.set(code, base ? shifted(code - first) : fromUtf16(stringOf(target?.[code - first])));
    }
  }
}

/** The standard fonts come without widths. The system's have the same. */
function systemWidths(name) {
  const family = /Courier/.test(name) ? "Courier New" : /Times/.test(name) ? "Times" : "Arial";
  const context = /** @type {any} */ (new OffscreenCanvas(1, 1).getContext("2d"));
  const slant = /Italic|Oblique/.test(name) ? "italic" : "";
  context.font = `${slant} ${/Bold/.test(name) ? "bold" : ""} 1000px "${family}"`;
  return (text) => context.measureText(text).width;
}

export class Font {
  #texts = new Map();
  #widths = new Map();
  #codeLength = 1;
  /** The size of a unit of width, in ems. */
  #unit = 0.001;
  #usualWidth;
  #usualText;

  static async read(file, dictionary) {
    const font = new Font();
    if (dictionary.Subtype === "/Type0") font.#readComposite(file, dictionary);
    else font.#readSimple(file, dictionary);
    readCharacterMap(await file.data(file.get(dictionary.ToUnicode)), font.#texts);
    return font;
  }

  #readSimple(file, dictionary) {
    const encoding = file.get(dictionary.Encoding);
    const roman = (encoding?.BaseEncoding ?? encoding) === "/MacRomanEncoding";
    const decoder = new TextDecoder(roman ? "macintosh" : "windows-1252");
    this.#usualText = (code) => decoder.decode(Uint8Array.of(code));
    let code = 0;
    for (const entry of file.list(encoding?.Differences)) {
      if (typeof entry === "number") code = entry;
      else this.#texts.set(code++, glyphText(String(entry).slice(1)));
    }

    const first = file.get(dictionary.FirstChar) ?? 0;
    file.list(dictionary.Widths).forEach((width, i) => this.#widths.set(first + i, width));
    this.#usualWidth = dictionary.Widths ? () => 0 : systemWidths(file.get(dictionary.BaseFont));
    this.#unit = file.list(dictionary.FontMatrix)[0] ?? this.#unit;
  }

  #readComposite(file, dictionary) {
    const [glyphs] = file.list(dictionary.DescendantFonts);
    const { Encoding: encoding } = dictionary;
    const unicode = typeof encoding === "string" && /UCS2|UTF16/.test(encoding);
    this.#codeLength = 2;
    this.#usualText = (code) => (unicode ? String.fromCharCode(code) : "");
    this.#usualWidth = () => file.get(glyphs?.DW) ?? 1000;
    // Each entry is a code and a list of widths, or two codes and the width of all between.
    const entries = unicode ? [] : file.list(glyphs?.W);
    for (let i = 0; i < entries.length; i += Array.isArray(entries[i + 1]) ? 2 : 3) {
      const [first, second, width] = entries.slice(i, i + 3);
      if (Array.isArray(second)) second.forEach((each, n) => this.#widths.set(first + n, each));
      else
        for (let code = Math.max(first, 0); code <= Math.min(second, CODE_MAX); code++)
          this.#widths.set(code, width);
    }
  }

  /** Each character of a string, with its width in ems. */
  *glyphs(bytes) {
    for (let at = 0; at < bytes.length; at += this.#codeLength) {
      const code = codeOf(bytes.slice(at, at + this.#codeLength));
      const text = this.#texts.get(code) ?? this.#usualText(code);
      if (!this.#widths.has(code)) this.#widths.set(code, this.#usualWidth(text));
      const isSpace = code === 32 && this.#codeLength === 1;
      yield { text, width: this.#widths.get(code) * this.#unit, isSpace };
    }
  }
}
