// The forms that export, hold and delete a replay, and show or erase one of its events.

import { path } from "../lib/api.js";
import { h, saveBlob } from "../lib/dom.js";
import { actorName, bytes, sessionName, shorten } from "../lib/format.js";
import { fetchEvent } from "../lib/replay-reader.js";
import { linkTo } from "../lib/route.js";
import { field, select } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Replay } from "../../types/api.js" */
/** @import { Context } from "./shell.js" */

const MAX_RECORD_CHARACTERS = 100_000;
const REPLAY_FILE = "replay";
/** @type {[string, string][]} */
const EXPORTS = [
  ["html", "One web page that plays by itself (HTML)"],
  ["mp4", "Video (MP4)"],
  ["jsonl", "Events with screenshots (JSON Lines)"],
  [REPLAY_FILE, "The signed replay file, to verify offline"],
];

const reasonInput = () => h("input", { maxlength: 500, placeholder: "Optional; kept in the log" });

/** @param {Replay["holds"][number]} hold */
export function describeHold({ actor, reason }) {
  return shorten(`Held by ${actorName(actor)}${reason ? `: ${reason}` : ""}`, 600);
}

/**
 * @param {Response} response
 * @param {(size: number) => void} onProgress
 */
async function readAll(response, onProgress) {
  let size = 0;
  const counter = new TransformStream({
    transform(piece, controller) {
      onProgress((size += piece.length));
      controller.enqueue(piece);
    },
  });
  try {
    return await new Response(response.body?.pipeThrough(counter), response).blob();
  } catch {
    throw new Error("The export was cut short; the server's log says why.");
  }
}

/**
 * @param {Context} context
 * @param {Replay} replay
 */
export function openExport({ api }, { id }) {
  const format = select(EXPORTS);
  const progress = h("p", { class: "hint", role: "status" });
  const closed = new AbortController();
  const dialog = openDialog({
    title: "Export this replay",
    body: [field("Format", format), progress],
    submit: "Export",
    async action() {
      const { signal } = closed;
      const name = `${id}.${format.value}`;
      const [route, query] =
        format.value === REPLAY_FILE ? ["file", {}] : ["export", { format: format.value }];
      try {
        progress.textContent = "Checking the replay…";
        const response = await api.request("GET", path`replays/${id}/${route}`, { query, signal });
        const show = (/** @type {number} */ size) =>
          (progress.textContent = `${bytes(size)} so far`);
        saveBlob(await readAll(response, show), name);
      } finally {
        progress.textContent = "";
      }
    },
  });
  dialog.addEventListener("close", () => closed.abort());
}

/**
 * @param {Context} context
 * @param {Replay} replay
 * @param {() => unknown} onChange
 */
export function openHold({ api, me }, { id, holds }, onChange) {
  const hold = holds.find(({ actor }) => actor.subject === me.subject);
  const reason = reasonInput();
  const verb = hold ? "Lift" : "Place";
  openDialog({
    title: `${verb} a legal hold`,
    body: [
      h("p", {}, "A replay on hold cannot be deleted or erased, and retention leaves it alone."),
      ...holds.map((each) => h("p", {}, describeHold(each))),
      !hold && field("Reason", reason),
    ],
    submit: `${verb} hold`,
    async action() {
      const body = hold ? undefined : { reason: reason.value || undefined };
      await api.request(hold ? "DELETE" : "PUT", path`replays/${id}/hold`, { body });
      await onChange();
    },
  });
}

/**
 * @param {Context} context
 * @param {Replay} replay
 */
export function openDelete({ api }, replay) {
  const reason = reasonInput();
  openDialog({
    title: `Delete the replay of ${sessionName(replay)}?`,
    body: [h("p", {}, "This cannot be undone. The log keeps who did it."), field("Reason", reason)],
    submit: "Delete replay",
    danger: true,
    async action() {
      await api.request("DELETE", path`replays/${replay.id}`, { query: { reason: reason.value } });
      location.hash = linkTo({ replays: true });
    },
  });
}

/**
 * Shows an event as it was recorded. An admin can erase its content from there.
 * @param {Context} context
 * @param {Replay} replay
 * @param {number} seq
 */
export async function openRecord({ api, me }, { id, state }, seq) {
  const event = await fetchEvent(api, id, seq);
  const canErase = me.role === "admin" && state !== "recording" && !event.erased;
  const reason = reasonInput();
  const text = shorten(JSON.stringify(event, null, 2), MAX_RECORD_CHARACTERS);
  openDialog({
    title: `Event ${seq}`,
    body: [h("pre", { tabindex: 0 }, text), canErase && field("Reason to erase it", reason)],
    submit: canErase ? "Erase for good" : undefined,
    dismiss: "Close",
    danger: true,
    async action() {
      await api.post(path`replays/${id}/erase`, { seq, reason: reason.value || undefined });
      location.reload();
    },
  });
}
