// The forms that export, hold and delete a replay, and show or erase one of its events.

import { path } from "../lib/api.js";
import { h, saveBlob } from "../lib/dom.js";
import { sessionName, shorten } from "../lib/format.js";
import { linkTo } from "../lib/route.js";
import { fetchEvent } from "../lib/timeline.js";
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

/**
 * @param {Context} context
 * @param {Replay} replay
 */
export function openExport({ api }, { id }) {
  const format = select(EXPORTS);
  openDialog({
    title: "Export this replay",
    body: [field("Format", format)],
    submit: "Export",
    async action() {
      const blob = await (format.value === REPLAY_FILE
        ? api.blob(path`replays/${id}/file`)
        : api.blob(path`replays/${id}/export`, { query: { format: format.value } }));
      saveBlob(blob, `${id}.${format.value}`);
    },
  });
}

/**
 * @param {Context} context
 * @param {Replay} replay
 * @param {() => unknown} onChange
 */
export function openHold({ api }, { id, hold }, onChange) {
  const reason = reasonInput();
  const verb = hold ? "Lift" : "Place";
  openDialog({
    title: `${verb} a legal hold`,
    body: [
      h("p", {}, "A replay on hold cannot be deleted or erased, and retention leaves it alone."),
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
