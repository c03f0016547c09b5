// The reading of a video's progress, which needs no browser: `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { Mp4Clock } from "../../../web/novnc/lib/mp4-clock.js";

const words = (...values) => Buffer.from(Uint32Array.from(values).buffer).swap32();

function box(type, ...contents) {
  const body = Buffer.concat(contents);
  return Buffer.concat([words(8 + body.length), Buffer.from(type), body]);
}

/** Numbers below a bound, the same in every run. */
function seeded(seed) {
  return (bound) => (seed = (seed * 48_271) % 2_147_483_647) % bound;
}

function clockAfter(bytes, random) {
  const clock = new Mp4Clock();
  for (let at = 0; at < bytes.length;) clock.push(bytes.subarray(at, (at += 1 + random(90))));
  return clock.ms;
}

test("the time is that of the last fragment, however the bytes are divided", () => {
  const start = (ticks) => box("tfdt", words(1 << 24, 0, ticks));
  const fragment = (ticks) => [
    box("moof", box("mfhd", words(0, 1)), box("traf", start(ticks))),
    box("mdat", Buffer.alloc(200), start(999_999), Buffer.alloc(200)),
  ];
  const header = box("moov", box("trak", box("mdia", box("mdhd", words(0, 0, 0, 16_000, 0, 0)))));
  const video = Buffer.concat([box("ftyp"), header, ...fragment(0), ...fragment(40_000)]);
  for (let seed = 1; seed < 200; seed++) assert.equal(clockAfter(video, seeded(seed)), 2500);

  for (let seed = 1; seed < 500; seed++) {
    const [random, damaged] = [seeded(seed), Buffer.from(video)];
    for (let count = 0; count < 8; count++) damaged[random(video.length)] = random(2) * random(256);
    assert.ok(Number.isFinite(clockAfter(damaged, random)));
  }
});
