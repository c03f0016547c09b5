// Follows the drawing instructions of a PDF's page, and gives its text in lines.

import { mapPoint, mapRect, unite } from "./geometry.js";
import { Font } from "./pdf-font.js";
import { Parser, stringOf } from "./pdf-syntax.js";

const OPERATIONS_MAX = 2000000;
const FORM_DEPTH_MAX = 8;

// In ems. A wider gap is a space, and one wider again lies between columns.
const SPACE_GAP = 0.15;
const COLUMN_GAP = 1.2;
const BASELINE_SHIFT = 0.5;
const ASCENT = 0.85;
const DESCENT = 0.2;

function matrixOf(numbers) {
  return new DOMMatrix(numbers.length === 6 ? numbers : undefined);
}

class PageReader {
  lines = new Array();
  #operationsLeft = OPERATIONS_MAX;
  #fonts = new Map();
  #saved = new Array();
  #state = {
    matrix: new DOMMatrix(),
    font: /** @type {Font | undefined} */ (undefined),
    size: 0,
    leading: 0,
    rise: 0,
    stretch: 1,
    characterSpacing: 0,
    wordSpacing: 0,
  };
  #lineMatrix = new DOMMatrix();
  /** How far the text has come since the line's start. */
  #advance = 0;

  constructor(file) {
    this.file = file;
  }

  async read(content, resources, depth) {
    const named = (kind, name) => this.file.get(this.file.get(resources?.[kind])?.[name.slice(1)]);
    for (const { operator, operands } of new Parser(content).operations()) {
      if (this.#operationsLeft-- <= 0) throw new RangeError("A page of the PDF is too complex.");
      if (operator === "Tf") await this.#setFont(named("Font", operands[0]), operands[1]);
      else if (operator === "Do") await this.#draw(named("XObject", operands[0]), resources, depth);
      else this.#apply(operator, operands);
    }
  }

  async #setFont(dictionary, size) {
    if (dictionary && !this.#fonts.has(dictionary))
      this.#fonts.set(dictionary, await Font.read(this.file, dictionary));
    Object.assign(this.#state, { font: this.#fonts.get(dictionary), size });
  }

  async #draw(form, resources, depth) {
    if (form?.Subtype !== "/Form" || depth >= FORM_DEPTH_MAX) return;
    const before = { ...this.#state };
    this.#apply("cm", this.file.list(form.Matrix));
    await this.read(
      await this.file.data(form),
      this.file.get(form.Resources) ?? resources,
      depth + 1,
    );
    this.#state = before;
  }

  #startLine(matrix) {
    this.#lineMatrix = matrix;
    this.#advance = 0;
  }

  #apply(operator, operands) {
    const state = this.#state;
    const [first, second] = operands;
    switch (operator) {
      case "q":
        this.#saved.push({ ...state });
        break;
      case "Q":
        this.#state = this.#saved.pop() ?? state;
        break;
      case "cm":
        state.matrix = state.matrix.multiply(matrixOf(operands));
        break;
      case "Tc":
        state.characterSpacing = first;
        break;
      case "Tw":
        state.wordSpacing = first;
        break;
      case "Tz":
        state.stretch = first / 100;
        break;
      case "TL":
        state.leading = first;
        break;
      case "Ts":
        state.rise = first;
        break;
      case "BT":
        this.#startLine(new DOMMatrix());
        break;
      case "Tm":
        this.#startLine(matrixOf(operands));
        break;
      case "Td":
        this.#startLine(this.#lineMatrix.translate(first, second));
        break;
      case "T*":
        this.#apply("Td", [0, -state.leading]);
        break;
      case "Tj":
        this.#show([first]);
        break;
      case "TJ":
        this.#show([first].flat());
        break;
      case "TD":
        state.leading = -second;
        this.#apply("Td", operands);
        break;
      case '"':
        Object.assign(state, { wordSpacing: first, characterSpacing: second });
        this.#apply("'", operands.slice(2));
        break;
      case "'":
        this.#apply("T*", []);
        this.#show([first]);
        break;
    }
  }

  /** Takes strings, and numbers that move the next one back by thousandths of an em. */
  #show(pieces) {
    const { font, size, stretch, characterSpacing, wordSpacing } = this.#state;
    const matrix = this.#state.matrix.multiply(this.#lineMatrix);
    for (const piece of pieces) {
      if (typeof piece === "number") this.#advance -= (piece / 1000) * size * stretch;
      for (const { text, width, isSpace } of font?.glyphs(stringOf(piece)) ?? []) {
        const start = this.#advance;
        this.#advance += (width * size + characterSpacing + (isSpace ? wordSpacing : 0)) * stretch;
        if (text.trim()) this.#addGlyph(text, matrix, start, start + width * size * stretch);
      }
    }
  }

  #addGlyph(text, matrix, left, right) {
    const { size, rise } = this.#state;
    const rect = mapRect(matrix, {
      left,
      right,
      top: rise - DESCENT * size,
      bottom: rise + ASCENT * size,
    });
    const [start, end] = [left, right].map((x) => mapPoint(matrix, { x, y: 0 }));
    const line = this.lines.at(-1);

    // How far this glyph is from the last one, along its own baseline and across it, in ems.
    const [dx, dy] = line ? [start.x - line.end.x, start.y - line.end.y] : [NaN, NaN];
    const scale = (matrix.a ** 2 + matrix.b ** 2) * size;
    const gap = (dx * matrix.a + dy * matrix.b) / scale;
    const shift = (dy * matrix.a - dx * matrix.b) / scale;
    if (Math.abs(gap) < COLUMN_GAP && Math.abs(shift) < BASELINE_SHIFT) {
      line.text += gap > SPACE_GAP ? ` ${text}` : text;
      Object.assign(line, { end, rect: unite(line.rect, rect) });
    } else {
      this.lines.push({ text, rect, end });
    }
  }
}

/** Each line is {text, rect}, in the page's own space. */
export async function linesOf(file, page) {
  const reader = new PageReader(file);
  const streams = await Promise.all(file.list(page.Contents).map((stream) => file.data(stream)));
  await reader.read(streams.join("\n"), file.get(page.Resources), 0);
  return reader.lines;
}
