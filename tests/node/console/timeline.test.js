// The player's arithmetic, which needs no browser: `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { visible } from "../../../web/novnc/lib/format.js";
import { ReplayReader } from "../../../web/novnc/lib/replay-reader.js";
import { MAX_ENTRIES } from "../../../web/novnc/lib/timeline.js";

/** A timeline read from an API that gives `size` items a page. */
async function timelineOf(events, frames, duration, sought = 0, size = 2) {
  const numbered = events.map(([at_ms, type, data], index) => ({
    seq: index + 1,
    at_ms,
    type,
    data,
  }));
  const get = async (route, { query: { cursor = -1, type = "" } }) => {
    const rest = route.endsWith("events")
      ? numbered.filter((event) => event.seq > cursor && (!type || event.type === type))
      : frames.filter((at) => at > cursor);
    return { items: rest.slice(0, size), next: rest.length > size ? "more" : null };
  };
  const reader = new ReplayReader(/** @type {any} */ ({ get, page: get }), "id", sought);
  await reader.catchUp(duration, new AbortController().signal);
  return reader.timeline;
}

test("idle time is skipped, but not while a person drives", async () => {
  const timeline = await timelineOf(
    [
      [0, "session.started"],
      [60_000, "control.takeover", {}],
      [120_000, "control.handback", {}],
      [130_000, "control.takeover", { private: true }],
      [190_000, "control.handback", {}],
    ],
    [],
    300_000,
  );
  const moments = [1000, 2000, 59_800, 90_000, 150_000, 200_000];
  const skipped = moments.map((at) => timeline.pastIdle(at));
  assert.deepEqual(skipped, [1000, 59_500, 59_800, 90_000, 189_500, 300_000]);
});

test("the screen has its new size from when it was resized", async () => {
  const resized = [500, "session.resized", { width: 800, height: 600 }];
  const timeline = await timelineOf([[0, "session.started"], resized], [], 900);
  assert.deepEqual([timeline.sizeAt(499), timeline.sizeAt(500)?.width], [undefined, 800]);
});

test("the frame at a moment is the last one not after it", async () => {
  const timeline = await timelineOf([], [40, 100, 250, 900, 901], 1000);
  const frames = [0, 40, 99, 100, 899, 900, 5000].map((at) => timeline.frameAt(at));
  assert.deepEqual(frames, [40, 40, 40, 100, 250, 900, 901]);
});

test("typed text is shown once it is on the screen, and before the next input", async () => {
  const call = (at, method) => [at, "call", { method, params: {} }];
  const result = (at, seq) => [at, "result", { call: seq, method: "type", result: {} }];
  const timeline = await timelineOf(
    [
      ...[call(100, "type"), result(400, 1), call(450, "screenshot"), call(700, "key")],
      ...[call(1000, "type"), result(5000, 5), call(60_000, "click")],
    ],
    [],
    70_000,
  );
  const moments = [1, 4, 5].map((seq) => timeline.entryOf(seq)?.screenAt);
  assert.deepEqual(moments, [700, undefined, 7000]);
});

test("an erased stretch is known, also in a replay too long to be read whole", async () => {
  const note = [9e9, "replay.frames_erased", { from_ms: 100, to_ms: 899 }];
  for (const length of [1, MAX_ENTRIES + 30_000]) {
    const events = [...Array.from({ length }, () => [0, "screenshot"]), note];
    const timeline = await timelineOf(events, [40, 100, 250, 900], 1000, 0, 10_000);
    const erased = [0, 99, 100, 899, 900].map((at) => Boolean(timeline.erasureAt(at)));
    assert.deepEqual(erased, [false, false, true, true, false]);
    assert.equal(timeline.duration, 1000);
  }
});

test("the event that a link names has an entry, without a line or past the last", async () => {
  const result = [5, "result", { method: "clipboard_get", result: { text: "hi" } }];
  const few = [[0, "session.started"], result, [9, "egress.closed", {}]];
  const timeline = await timelineOf(few, [], 10, 2);
  assert.equal(timeline.entryOf(2)?.line.text, "The result of clipboard_get");
  assert.equal(timeline.entryOf(3), undefined);

  const many = Array.from({ length: MAX_ENTRIES + 30_000 }, (_, at) => [at * 10, "screenshot"]);
  const long = await timelineOf(many, [], many.length * 10, many.length - 1, 10_000);
  assert.equal(long.entries.length, MAX_ENTRIES + 1);
  assert.equal(long.entryOf(many.length - 1)?.at, (many.length - 2) * 10);
  assert.equal(long.pastIdle(MAX_ENTRIES * 11), MAX_ENTRIES * 11, "what is unread is not idle");
});

test("characters that take no room are spelled out, but not those that join a word", () => {
  assert.equal(
    visible("a\u200Bb\u2060c\uFEFFd\u200De\u00AD\u{E0041}\u202E\0"),
    "a⟨U+200B⟩b⟨U+2060⟩c⟨U+FEFF⟩d⟨U+200D⟩e⟨U+00AD⟩⟨U+E0041⟩⟨U+202E⟩⟨U+0000⟩",
  );
  const spelled =
    "\u{1F469}\u{1F3FD}\u200D\u{1F4BB} \u2764\uFE0F \u0645\u06CC\u200C\u0631\u0648\n\t";
  assert.equal(visible(spelled), spelled);
});

test("time asleep is skipped, and takes no room on the scrubber", async () => {
  const month = 30 * 86_400_000;
  const timeline = await timelineOf(
    [
      [0, "session.started", {}],
      [1000, "session.slept", {}],
      [1000 + month, "session.woke", { slept_ms: month }],
      [3000 + month, "session.slept", {}],
    ],
    [0],
    2 * month,
  );
  const moments = [500, 1000 + month, 2500 + month];
  const awake = moments.map((at) => timeline.awakeBy(at));
  assert.deepEqual(awake, [500, 1000, 2500]);
  assert.deepEqual(
    awake.map((each) => timeline.momentOf(each)),
    moments,
  );
  assert.equal(timeline.awakeBy(timeline.duration), 3000);
  assert.equal(timeline.momentOf(3000), 2 * month);
  assert.deepEqual(
    [999, 1001, 4000 + month].map((at) => timeline.pastSleep(at)),
    [999, 1000 + month, 2 * month],
  );
});
