// Decoding a request's fields and a held file's table, with seeded inputs: `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { readJson } from "../../../web/novnc/lib/json-fields.js";
import { decodeText, readStart, readTable } from "../../../web/novnc/lib/preview.js";
import { MAX_FIELDS, decodeRequest, isAmount } from "../../../web/novnc/lib/request-fields.js";
import { paramsText } from "../../../web/novnc/parts/request-view.js";
import { seeded } from "./seeded.js";

const ROUNDS = 150;
const FORM = "application/x-www-form-urlencoded";
const PIECES = [..."ab1 &=+%;,.\"'\\\té€金😀\u202E\uFEFF", "\r\n", "%41", "--", "amount"];

const textOf = (random) => random.some(6, () => random.pick(PIECES)).join("");
const nameOf = (random) => random.pick(["a", "b", "é", "a b", "金", "x;y=z"]);
const pairsOf = (random) => random.some(6, () => [nameOf(random), textOf(random)]);
const pairsIn = ({ fields }) => fields.map(({ name, value }) => [name, value]);
const latin1 = (text) => Buffer.from(text, "latin1");
const decode = (type, body, more = {}) => decodeRequest({ type, body: latin1(body), ...more });

/** The same pairs in each format, encoded by the platform. */
async function bodiesOf(pairs) {
  const parts = new FormData();
  for (const [name, value] of pairs) parts.append(name, value);
  const members = pairs.map((pair) => pair.map((text) => JSON.stringify(text)).join(": "));
  const json = new Blob([`{${members}}`], { type: "application/json" });
  return Promise.all(
    [new URLSearchParams(pairs), parts, json].map(async (content) => {
      const response = new Response(content);
      const type = response.headers.get("Content-Type") ?? "";
      return { type, body: new Uint8Array(await response.arrayBuffer()) };
    }),
  );
}

test("every format gives back what was put in, repeated names too", async () => {
  const random = seeded("whole");
  for (let round = 0; round < ROUNDS; round++) {
    const pairs = [["first", "1"], ...pairsOf(random)];
    const url = `https://a.test/?${new URLSearchParams(pairs)}`;
    for (const request of [{ url }, ...(await bodiesOf(pairs))]) {
      const decoded = decodeRequest(request);
      assert.deepEqual([pairsIn(decoded), decoded.notes], [pairs, []]);
    }
  }
});

test("a body that is cut off never passes the start of a value for the whole", async () => {
  const random = seeded("cut");
  for (let round = 0; round < ROUNDS / 10; round++) {
    const pairs = [["amount", "99000"], ...pairsOf(random)];
    for (const { type, body } of await bodiesOf(pairs)) {
      for (let size = 1; size < body.length; size++) {
        const { fields, notes } = decodeRequest({ type, body: body.slice(0, size), isCut: true });
        assert.deepEqual(notes.length, 1, notes.join());
        fields.forEach(({ name, value, isCut }, index) => {
          if (isCut) assert.equal(index, fields.length - 1);
          else assert.deepEqual([name, value], pairs[index]);
        });
      }
    }
  }
  for (const body of ['{"n": 99', '{"n": 99.', '{"n": 99e+', '{"n": "99\\u00']) {
    const [field] = decode("application/json", body, { isCut: true }).fields;
    assert.deepEqual([field.value, field.isCut], ["99", true]);
  }
});

test("damaged bodies never throw, and JSON is whole exactly when JSON.parse takes it", async () => {
  const random = seeded("damaged");
  const tree = (depth) =>
    depth === 0
      ? random.pick([1.5, -2e30, 0, null, true, textOf(random)])
      : random.pick([
          () => random.some(3, () => tree(depth - 1)),
          () => Object.fromEntries(random.some(3, () => [textOf(random), tree(depth - 1)])),
        ])();
  const damage = (data) => {
    random.some(2, () => (data[random.below(data.length)] = random.pick(latin1('"\\{]:,0-\xff'))));
    return data;
  };
  for (let round = 0; round < ROUNDS; round++) {
    for (const { type, body } of await bodiesOf(pairsOf(random))) {
      decodeRequest({ type, body: damage(body) });
    }
    const text = damage(Buffer.from(JSON.stringify(tree(3)))).toString();
    const parses = await Promise.resolve(text)
      .then(JSON.parse)
      .then(
        () => true,
        () => false,
      );
    assert.equal(
      readJson(text, () => {}),
      parses,
      text,
    );
  }
});

test("numbers stay as they were written, and JSON inside a field is opened", () => {
  const body = '{"a": [1.10, {"b": 9007199254740993}], "c": {}, "d": "{\\"sum\\": 5}"}';
  assert.deepEqual(pairsIn(decode("text/plain", body)), [
    ["a[0]", "1.10"],
    ["a[1].b", "9007199254740993"],
    ["c", "{}"],
    ["d.sum", "5"],
  ]);
  assert.deepEqual(pairsIn(decode(FORM, "order=%7B%22sum%22%3A5%7D")), [["order.sum", "5"]]);
  assert.deepEqual(pairsIn(decode(FORM, '{"sum":1,"x":"&sum=9"}')).at(-1), ["sum", '9"}']);
});

test("a charset is followed, and a guess is owned up to", () => {
  assert.deepEqual(pairsIn(decode(`${FORM}; charset="Shift_JIS"`, "a=%8B%E0")), [["a", "金"]]);
  assert.deepEqual(pairsIn(decode(FORM, "a=%E4%E0&_charset_=windows-1251"))[0], ["a", "да"]);
  for (const type of [FORM, `${FORM}; charset=nonsense`]) {
    const guessed = decode(type, "a=Jos%E9");
    assert.deepEqual(pairsIn(guessed), [["a", "José"]]);
    assert.match(guessed.notes[0], /shown as Windows-1252/);
  }
});

test("whatever is not decoded gets a note", () => {
  const part = '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\n1\r\n';
  const multipart = "multipart/form-data; boundary=b";
  /** @type {[{notes: string[]}, RegExp][]} */
  const cases = [
    [decode(FORM, "a=1", { encoding: "gzip" }), /encoded with gzip/],
    [decode("text/xml", "<a/>"), /not a form or JSON/],
    [decode("application/json", '{"a": 1} {"a": 2}'), /read as JSON/],
    [decode("application/json", "[".repeat(100_000)), /read as JSON/],
    [decode(multipart, part), /read as multipart/],
    [decode(multipart, `${part}--b--\r\n${part}--b--`), /read as multipart/],
    [decode(multipart, `${part.repeat(MAX_FIELDS + 5)}--b--`), /first 10,000 fields/],
    [decode("application/json", `[${"1,".repeat(MAX_FIELDS * 2)}1]`), /first 10,000 fields/],
    [decode(FORM, "a=1&".repeat(MAX_FIELDS + 1)), /first 10,000 fields/],
  ];
  for (const [{ notes }, expected] of cases) assert.match(notes.join(), expected);
});

test("an amount is known by its name or by its value", () => {
  const known = (pair) => isAmount({ from: "body", name: pair[0], value: pair[1] });
  const names = [
    "amount",
    "tx_amt",
    "order.grandTotal",
    "amo\u200Bunt",
    "Betrag",
    "金額",
    "paySum",
  ];
  const values = ["€1,250.00", "1 250,00 €", "USD 5", "12.50", "５.００"];
  for (const name of names) assert.ok(known([name, "5"]), name);
  for (const value of values) assert.ok(known(["x", value]), value);
  assert.ok(
    ![
      ["payee", "Ada"],
      ["id", "12345"],
      ["summary", "x"],
    ].some(known),
  );
});

test("a table gives back its cells, with any separator and line end", () => {
  const random = seeded("table");
  for (let round = 0; round < ROUNDS; round++) {
    const [separator, end] = [random.pick([",", ";", "\t", "|"]), random.pick(["\n", "\r\n"])];
    const rows = [["a", "b"], ...random.some(5, () => [textOf(random), textOf(random)])];
    const quoted = (cell) => (/^\w*$/.test(cell) ? cell : `"${cell.replaceAll('"', '""')}"`);
    const text = rows.map((row) => row.map(quoted).join(separator)).join(end);
    assert.deepEqual(readTable(text + random.pick(["", end])), rows);
    assert.ok(readTable(text.slice(0, random.below(text.length))).length <= rows.length);
  }
});

test("a preview reads only the start of a file, in the file's encoding", async () => {
  const endless = new ReadableStream({ pull: (stream) => stream.enqueue(Buffer.from("€€€")) });
  assert.equal(decodeText(await readStart(endless, 13), true).text, "€€€€");
  assert.equal(decodeText(Buffer.from("\uFEFFné", "utf16le"), false).text, "né");
  assert.deepEqual(decodeText(latin1("né!"), false), { text: "né!", isGuessed: true });
  assert.deepEqual(readTable("sep=;\r\n1,5,0;2"), [["1,5,0", "2"]]);
});

test("an approval has a command's input near its top, and leaves no parameter out", () => {
  const text = paramsText({ argv: ["env", "run-code"], stdin: "1 / 0", scope: "group" });
  assert.equal(text, '{"argv":["env","run-code"],"scope":"group"}\n\nstdin:\n│ 1 / 0');
});
