// The audit log has words for every kind of entry that the server writes: `node --test`.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import { logWords } from "../../../web/novnc/pages/admin/log-words.js";

const WRITERS = ["recorder/store/journal.h", "server/daemon/quarantine/quarantine.c"];
const actor = { kind: "admin", subject: "ada" };
const data = { replay: "r", events: [{}, {}], screen: [{}], download: "d", retention: {} };

test("no entry is shown by its type's name", async () => {
  for (const file of WRITERS) {
    const source = await readFile(new URL(`../../../${file}`, import.meta.url), "utf8");
    const types = source.match(/(?<=")replay\.\w+(?=")/g) ?? [];
    assert.ok(types.length >= 3);
    for (const type of types)
      assert.doesNotMatch(logWords({ type, actor, data }).what, /replay\.|undefined/);
  }
  assert.match(logWords({ type: "replay.new", actor, data }).what, /"replay\.new"/);
});

test("an entry says whose hold was lifted, and shows hidden characters", () => {
  const lifted = { replay: "r", holder: "grace", reason: "over\u202e" };
  assert.deepEqual(logWords({ type: "replay.released", actor, data: lifted }), {
    who: "ada",
    what: "lifted the legal hold of grace on the replay",
    details: ["Reason: over⟨U+202E⟩"],
  });
  assert.equal(
    logWords({ type: "replay.text_erased", actor, data }).what,
    "erased a text from 2 events and the screen in the replay",
  );
  assert.match(logWords({ type: "replay.annotated", actor, data }).what, /^added labels/);
});
