// Properties of the PDF reader of server/worker/cdp/scripts, on seeded input: `node --test`.
// PDF_ROUNDS and PDF_SEED make a longer run of it, which serves as its fuzzer.

import assert from "node:assert/strict";
import { test } from "node:test";
import { deflateSync } from "node:zlib";

import { PdfFile } from "../../server/worker/cdp/scripts/pdf-file.js";
import { Font } from "../../server/worker/cdp/scripts/pdf-font.js";
import { Parser, Reference } from "../../server/worker/cdp/scripts/pdf-syntax.js";

const ROUNDS = Number(process.env.PDF_ROUNDS ?? 2000);
let seed = Number(process.env.PDF_SEED ?? 1);

function below(count) {
  seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
  return Math.floor((seed / 2 ** 32) * count);
}

const pick = (choices) => choices[below(choices.length)];
const some = (most, make) => Array.from({ length: below(most + 1) }, make);
const bytes = () => some(12, () => pick([..."()\\/#%<> \n", String.fromCharCode(below(256))]));
const digits = (byte, base, width) => byte.charCodeAt(0).toString(base).padStart(width, "0");
const space = () => pick([" ", "\n", "\r\n", "\t\0", " % a comment (\n"]);

/** Each of these gives a value, and one way of writing it. */
function name() {
  const text = bytes();
  return [`/n${text.join("")}`, `/n${text.map((byte) => `#${digits(byte, 16, 2)}`).join("")}`];
}

function string() {
  const text = bytes();
  const escaped = (byte) =>
    pick([`\\${digits(byte, 8, 3)}`, byte.replace(/[()\\]/, "\\$&").replace("\r", "\\r")]);
  const hex = text.map((byte) => digits(byte, 16, 2)).join(pick(["", " "]));
  return [`(${text.join("")}`, pick([`(${text.map(escaped).join("")})`, `<${hex}>`])];
}

function anyValue(depth = 0) {
  const number = below(20000) / 8 - 1000;
  const members = () => some(4, () => anyValue(depth + 1));
  switch (below(depth < 4 ? 6 : 4)) {
    case 0:
      return [number, String(number)];
    case 1:
      return [new Reference(depth + 1), `${depth + 1} 0 R`];
    case 2:
      return name();
    case 3:
      return string();
    case 4: {
      const items = members();
      return [items.map(([value]) => value), `[${items.map(([, text]) => text).join(space())}]`];
    }
    default: {
      const entries = members().map((item) => [name(), item]);
      const dictionary = Object.create(null);
      for (const [[key], [value]] of entries) dictionary[key.slice(1)] = value;
      const written = entries.map(([key, item]) => key[1] + space() + item[1]);
      return [dictionary, `<< ${written.join(space())} >>`];
    }
  }
}

const PACKED = deflateSync("BT /F 9 Tf <00010002> Tj ET").toString("latin1");
const FILE = `%PDF-1.5
1 0 obj <</Type/ObjStm/N 2/First 9>> stream
2 0 3 31 <</Kids[4 0 R]/Type/Pages>>    <</Pages 2 0 R>>
endstream endobj
4 0 obj <</Contents 5 0 R/Font <</Subtype/Type0/ToUnicode 6 0 R
  /DescendantFonts[<</W[1[500] 2 3 250]>>]>> >> endobj
5 0 obj <</Filter/FlateDecode/Length ${PACKED.length}>> stream
${PACKED}
endstream endobj
6 0 obj <<>> stream
beginbfchar <0001> <004f> endbfchar beginbfrange <0002> <0003> <006b> endbfrange
endstream endobj
trailer <</Root 3 0 R>>`;

/** The glyphs of the strings on each page. */
async function read(text) {
  const file = await PdfFile.open(text);
  const glyphs = new Array();
  for (const page of file.pages) {
    const font = await Font.read(file, page.Font);
    const content = await file.data(file.get(page.Contents));
    for (const { operator, operands } of new Parser(content).operations())
      if (operator === "Tj") glyphs.push(...font.glyphs(operands[0].slice(1)));
  }
  return glyphs.map(({ text, width }) => [text, width]);
}

function damaged(text) {
  const at = below(text.length);
  const piece = pick([anyValue()[1], bytes().join(""), "[".repeat(99), "2 0 R", "9".repeat(20)]);
  return text.slice(0, at) + piece + text.slice(at + below(8));
}

test("a value reads back as it was written", () => {
  for (let round = 0; round < ROUNDS; round++) {
    const [value, text] = anyValue();
    const parser = new Parser(space() + text + space());
    assert.deepEqual(parser.next(), value, text);
    assert.equal(parser.next(), undefined, text);
  }
});

test("a whole file gives its text", async () => {
  assert.deepEqual(await read(FILE), [
    ["O", 0.5],
    ["k", 0.25],
  ]);
});

test("a damaged file is read or refused, and never fills the stack", async () => {
  let refused = 0;
  for (let round = 0; round < ROUNDS; round++) {
    const text = some(3, () => damaged).reduce((whole, damage) => damage(whole), FILE);
    await read(text).catch((error) => {
      assert.doesNotMatch(error.message, /call stack|Invalid \w+ length/, JSON.stringify(text));
      refused++;
    });
  }
  assert.ok(refused > 0 && refused < ROUNDS);
});
