// The forms that export one replay or those of a search, and say how to verify the result offline.

import { path } from "../lib/api.js";
import { fill, h, saveBlob } from "../lib/dom.js";
import { bytes, messageOf, stopwatch } from "../lib/format.js";
import { Mp4Clock } from "../lib/mp4-clock.js";
import { button, field, select } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Replay } from "../../types/api.js" */
/** @import { Api, Query } from "../lib/api.js" */
/** @import { Progress } from "./dialog.js" */
/** @import { Context } from "./shell.js" */

export const REPLAY_FILE = "replay";
const KEYS_FILE = "keys.pem";
/** @type {[string, string][]} */
const FORMATS = [
  ["html", "Web page with a player (HTML)"],
  ["mp4", "Video (MP4)"],
  ["jsonl", "Trajectory (JSON Lines)"],
  [REPLAY_FILE, "Signed file, to verify offline"],
];
/** @type {[string, string][]} */
const ARCHIVE_FORMATS = [
  [REPLAY_FILE, "Nothing more"],
  ["jsonl", "Trajectory (JSON Lines)"],
  ["html", "Web page with a player (HTML)"],
  ["mp4", "Video (MP4)"],
];

/**
 * Saves an answer as a file, once all of it has come.
 * @param {Response} response
 * @param {string} name
 * @param {AbortSignal} signal
 * @param {Progress} progress
 * @param {number} [videoMs] how long it will be, if it is a video
 */
async function save(response, name, signal, progress, videoMs) {
  const length = Number(response.headers.get("Content-Length"));
  const video = videoMs && !length ? { clock: new Mp4Clock(), ms: videoMs } : null;
  let size = 0;
  const counter = new TransformStream({
    transform(piece, controller) {
      size += piece.length;
      video?.clock.push(piece);
      if (video) {
        const { ms } = video.clock;
        progress(`Encoded ${stopwatch(ms)} of ${stopwatch(video.ms)}`, ms / video.ms);
      } else {
        progress(`${bytes(size)} so far`, length ? size / length : undefined);
      }
      controller.enqueue(piece);
    },
  });
  const blob = await new Response(response.body?.pipeThrough(counter)).blob().catch(() => {
    throw new Error("The export was cut short; the server's log says why.");
  });
  signal.throwIfAborted();
  saveBlob(blob, name);
}

/** @param {string} text */
const command = (text) => h("pre", { class: "command", tabindex: 0 }, text);

/**
 * The server's public keys, and the command that checks a replay file against them.
 * @param {Api} api
 * @param {string} id
 */
function offlineSteps(api, id) {
  const element = h("div", { class: "stack" });
  /** @param {{pem: string}[]} keys */
  function show(keys) {
    const pem = keys.map((key) => key.pem).join("");
    const saveKeys = () => saveBlob(new Blob([pem]), KEYS_FILE);
    fill(
      element,
      h("p", {}, "Save the server's public keys beside the file, or use a copy that you trust:"),
      h("pre", { tabindex: 0 }, pem),
      h("div", { class: "row" }, button(`Save ${KEYS_FILE}`, saveKeys, { icon: "download" })),
      h("p", {}, "Then run this in their folder. It needs no server."),
      command(`deskbox replay verify ${id}.${REPLAY_FILE} --key ${KEYS_FILE}`),
    );
  }
  api.list("replay-keys").then(show, (error) => {
    fill(element, h("p", { class: "problem" }, `The keys could not be read. ${messageOf(error)}`));
  });
  return element;
}

/**
 * @param {Context} context
 * @param {Replay} replay
 * @param {string} [chosen] the format to start with
 */
export function openExport({ api }, { id, duration_ms }, chosen = FORMATS[0][0]) {
  const steps = offlineSteps(api, id);
  const showSteps = () => (steps.hidden = choice.value !== REPLAY_FILE);
  /** @type {HTMLSelectElement} */
  const choice = select(FORMATS, { onchange: showSteps });
  choice.value = chosen;
  showSteps();
  openDialog({
    title: "Export this replay",
    body: [field("Format", choice), steps],
    submit: "Export",
    async action(signal, progress) {
      const format = choice.value;
      const [route, query] = format === REPLAY_FILE ? ["file", {}] : ["export", { format }];
      progress(format === "mp4" ? "Encoding the video…" : "Preparing the file…");
      const response = await api.request("GET", path`replays/${id}/${route}`, { query, signal });
      await save(response, `${id}.${format}`, signal, progress, format === "mp4" ? duration_ms : 0);
    },
  });
}

/**
 * @param {Context} context
 * @param {Query} search
 */
export function openArchiveExport({ api }, search) {
  const choice = select(ARCHIVE_FORMATS);
  // Two archives that were unpacked into one folder would not verify.
  const name = `replays-${new Date().toISOString().slice(0, 19).replace(/[-:]/g, "")}`;
  const which = Object.values(search).some(Boolean) ? "that this search finds" : "of the project";
  openDialog({
    title: "Export these replays",
    body: [
      h(
        "p",
        {},
        `One archive holds the signed file of every replay ${which}, and the public keys.`,
      ),
      field("Beside each replay file", choice),
      h("p", {}, "This verifies them all. It needs no server."),
      command(
        `mkdir ${name} &&\ncd ${name} &&\ntar -xf ../${name}.tar &&\n` +
          `deskbox replay verify replays --key replays/${KEYS_FILE}`,
      ),
    ],
    submit: "Export",
    busy: "Preparing the archive…",
    async action(signal, progress) {
      const query = { ...search, format: choice.value };
      const response = await api.request("GET", "replay-export", { query, signal });
      await save(response, `${name}.tar`, signal, progress);
    },
  });
}
