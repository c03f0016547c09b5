// The player's arithmetic, which needs no browser: `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { describe } from "../../../web/novnc/lib/describe.js";
import { Timeline } from "../../../web/novnc/lib/timeline.js";

/** A timeline read from an API that gives two items a page. */
async function timelineOf(events, frames, duration) {
  const numbered = events.map(([at_ms, type, data], index) => ({
    seq: index + 1,
    at_ms,
    type,
    data,
  }));
  const get = async (route, { query: { cursor = -1 } }) => {
    const rest = route.endsWith("events")
      ? numbered.filter(({ seq }) => seq > cursor)
      : frames.filter((at) => at > cursor);
    return { items: rest.slice(0, 2), next: rest.length > 2 ? "more" : null };
  };
  const timeline = new Timeline(/** @type {any} */ ({ get }), "id");
  await timeline.catchUp(duration, new AbortController().signal);
  return timeline;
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

test("the frame at a moment is the last one not after it", async () => {
  const timeline = await timelineOf([], [40, 100, 250, 900, 901], 1000);
  const frames = [0, 40, 99, 100, 899, 900, 5000].map((at) => timeline.frameAt(at));
  assert.deepEqual(frames, [40, 40, 40, 100, 250, 900, 901]);
});

test("calls with parameters of any shape get a short line", () => {
  const methods = ["click", "drag", "type", "exec", "navigate", "scroll", "constructor", "new"];
  /** @type {unknown[]} */
  const values = [null, 7, "x".repeat(9000), [], [[1]], {}, { toString: 1 }];
  const fields = ["x", "path", "text", "argv", "command", "url", "count", "button"];
  for (const method of methods) {
    for (const value of values) {
      for (const params of [value, ...fields.map((name) => ({ [name]: value }))]) {
        const line = describe({
          seq: 1,
          time: "",
          type: "call",
          actor: null,
          data: { method, params },
        });
        assert.ok(line && line.text.length <= 201 && `${line.detail}`.length <= 401);
      }
    }
  }
});
