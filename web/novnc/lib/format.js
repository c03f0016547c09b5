// Numbers, times and names as people read them.

import { reword } from "./messages.js";

/** @import { Actor, Session, Snapshot } from "../../types/api.js" */

const BYTE_UNITS = ["B", "KB", "MB", "GB", "TB"];
const UNSEEN = /[\p{Cc}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/u;
const WHITE_SPACE = /[\n\r\t]/u;
/** Emoji, Persian and the scripts of India are spelled with these. */
const JOINER = /(?<=[\p{ExtPict}\p{EMod}\p{sc=Arabic}\p{M}])(?:\u200C|\u200D|\uFE0F)/u;
const TO_SPELL_OUT = new RegExp(`(?!${WHITE_SPACE.source}|${JOINER.source})${UNSEEN.source}`, "gu");

/** @param {number} size */
export function bytes(size) {
  let unit = 0;
  for (; size >= 1000 && unit < BYTE_UNITS.length - 1; unit++) size /= 1000;
  return `${size.toFixed(unit > 0 && size < 10 ? 1 : 0)} ${BYTE_UNITS[unit]}`;
}

/**
 * A length of time as a stopwatch shows it: 4:05, or 1:02:03.
 * @param {number} ms
 */
export function stopwatch(ms) {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const pad = (/** @type {number} */ value) => String(value % 60).padStart(2, "0");
  return minutes < 60
    ? `${minutes}:${pad(seconds)}`
    : `${Math.floor(minutes / 60)}:${pad(minutes)}:${pad(seconds)}`;
}

/** @param {string} time */
export function timeOfDay(time) {
  return new Date(time).toLocaleTimeString([], { hourCycle: "h23" });
}

/** @param {string} time */
export function dateAndTime(time) {
  return new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
}

/**
 * @param {number} count
 * @param {string} noun
 */
export function plural(count, noun) {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * Makes control, text-direction and zero-width characters visible. Left as they are, they let a
 * name such as "invoice<U+202E>fdp.exe" read as "invoiceexe.pdf" to the person who decides on it.
 * @param {unknown} text
 */
export function visible(text) {
  return String(text ?? "").replace(TO_SPELL_OUT, (character) => {
    return `⟨U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`;
  });
}

/**
 * @param {unknown} text
 * @param {number} length
 */
export function shorten(text, length) {
  const whole = String(text ?? "");
  return visible(whole.length > length ? `${whole.slice(0, length)}…` : whole);
}

/**
 * A session's `name` label, or else its id.
 * @param {Pick<Session, "id" | "labels">} session
 */
export function sessionName(session) {
  return visible(session.labels?.name || session.id);
}

/** @param {Snapshot} snapshot */
export function snapshotName(snapshot) {
  return visible(snapshot.name || snapshot.id);
}

/** @param {Actor | null | undefined} actor */
export function actorName(actor) {
  return visible(actor?.subject || (actor?.kind === "human" ? "A person" : "The agent"));
}

/**
 * An error in people's words.
 * @param {unknown} error
 * @param {Map<string, string>} [labels] a form's label for each of the API's fields
 */
export function messageOf(error, labels) {
  const message = reword(error instanceof Error ? error.message : String(error), labels);
  return visible(message.charAt(0).toUpperCase() + message.slice(1));
}
