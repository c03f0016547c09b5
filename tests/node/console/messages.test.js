// The API's error messages as the console words them: `node --test`.

import assert from "node:assert/strict";
import { test } from "node:test";

import { messageOf } from "../../../web/novnc/lib/format.js";
import { duration } from "../../../web/novnc/lib/messages.js";

const LABELS = new Map([
  ["timezone", "Time zone"],
  ["idle_timeout_s", "Idle time"],
  ["count", "Copies"],
]);

test("an error names the form's field, and gives advice that a person can follow", () => {
  for (const [raw, worded] of [
    [
      "ttl_s must be from 1 to 86400, not 90000 (limit session_ttl_s)",
      "The lifetime must be from 1 second to 1 day, not 1 day 1 hour",
    ],
    ["idle_timeout_s must be from 1 to 600", "Idle time must be from 1 second to 10 minutes"],
    [
      "a session lives 7200 s at most, so ttl_s may now be 5400 (limit session_ttl_s)",
      "A session lives 2 hours at most, so the lifetime may now be 1 hour 30 minutes",
    ],
    ["count must be from 1 to 32, not 40", "Copies must be from 1 to 32, not 40"],
    ['timezone "my_zone is 7" is unknown', 'Time zone "my_zone is 7" is unknown'],
    ["profile_read_only needs a profile", "Profile read only needs a profile"],
    ["the session is paused; call resume", "The session is paused. Resume it first"],
    [
      "only the person in control may; call takeover first",
      "Only the person in control may. Take over first",
    ],
    ["rate_limited: it has 16 viewers; close one (limit viewers)", "It has 16 viewers; close one"],
    ["no node b. GET /v1/nodes lists them", "No node b"],
    ['there is no replay "undefined"', "The address names no replay"],
    ['there is no session "a_b"', 'There is no session "a_b"'],
    ["The server cannot be reached.", "The server cannot be reached."],
  ]) {
    assert.equal(messageOf(new Error(raw), LABELS), worded);
  }
});

test("a duration has at most two units", () => {
  assert.deepEqual([0, 59, 60, 3601, 5430, 172_800].map(duration), [
    "0 seconds",
    "59 seconds",
    "1 minute",
    "1 hour",
    "1 hour 30 minutes",
    "2 days",
  ]);
});
