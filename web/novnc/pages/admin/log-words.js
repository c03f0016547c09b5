// The entries of the audit log, in plain words.

import { bytes, dateAndTime, plural, stopwatch, visible } from "../../lib/format.js";
import { duration } from "../../lib/messages.js";

/** @import { LogEntry } from "../../../types/admin.js" */

/** @type {Record<string, string>} */
const RETENTION_REASONS = {
  "older than max_age_s": "It was older than the project keeps replays.",
  "beyond max_bytes": "The project's replays took more room than they may.",
  "older than archive_max_age_s": "It was older than the project keeps archived replays.",
};

/** @param {Record<string, number | undefined>} retention */
function retentionText({ max_age_s, max_bytes, archive_max_age_s } = {}) {
  const limits = [
    max_age_s && `for ${duration(max_age_s)}`,
    max_bytes && `up to ${bytes(max_bytes)} in all`,
    archive_max_age_s && `in the archive for ${duration(archive_max_age_s)}`,
  ];
  return limits.filter(Boolean).join(", ") || "without limit";
}

/**
 * What was done. The replay's id, if there is one, follows these words.
 * @param {Omit<LogEntry, "time">} entry
 */
function deed({ type, actor, data }) {
  switch (type) {
    case "replay.held":
      return "placed a legal hold on the replay";
    case "replay.released":
      return data.holder && data.holder !== actor?.subject
        ? `lifted the legal hold of ${data.holder} on the replay`
        : "lifted their legal hold on the replay";
    case "replay.deleted":
      return "deleted the replay";
    case "replay.evicted":
      return "left only the archive's copy of the replay";
    case "replay.annotated":
      return "added labels, a score or a comment to the replay";
    case "replay.erased":
      return `erased event ${data.seq} (${data.type}) from the replay`;
    case "replay.frames_erased":
      return `erased the screen from ${stopwatch(data.from_ms)} to ${stopwatch(data.to_ms)} in the replay`;
    case "replay.text_erased":
      return `erased a text from ${plural(data.events.length, "event")}${data.screen.length > 0 ? " and the screen" : ""} in the replay`;
    case "replay.download_read":
      return `fetched the held download ${data.download} of the replay`;
    case "replay.download_released":
      return `released the held download ${data.download} of the replay`;
    case "replay.download_rejected":
      return `rejected the held download ${data.download} of the replay`;
    case "replay.download_removed":
      return `removed the held download ${data.download} of the replay`;
    case "replay.retention_set":
      return `set replays to be kept ${retentionText(data.retention)}`;
    case "replay.key_rotated":
      return "replaced the key that signs replays";
    default:
      return data.replay ? `did "${type}" to the replay` : `did "${type}"`;
  }
}

/** @param {Omit<LogEntry, "time">} entry */
export function logWords(entry) {
  const { actor, data } = entry;
  const isServer = actor?.kind === "server";
  const server = actor?.subject === "retention" ? "Retention" : "The server";
  const reason = (isServer && RETENTION_REASONS[data.reason]) || `Reason: ${data.reason}`;
  const elsewhere = data.done_elsewhere_at;
  return {
    who: visible(isServer || !actor?.subject ? server : actor.subject),
    what: visible(deed(entry)),
    details: [
      data.reason && visible(reason),
      data.sha256 && visible(`SHA-256 ${data.sha256}`),
      elsewhere && `First done through another server, on ${dateAndTime(elsewhere)}.`,
    ].filter(Boolean),
  };
}
