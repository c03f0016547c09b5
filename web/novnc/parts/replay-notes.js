// A replay's signed notes, with their labels, scores and comments, and the form that adds one.

import { path } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { actorName, dateAndTime, messageOf, plural, visible } from "../lib/format.js";
import { badge } from "./badges.js";
import { field } from "./controls.js";
import { openDialog } from "./dialog.js";
import { addedLabelBadges } from "./replay-badges.js";
import { obstacleTo, openNotice } from "./replay-dialogs.js";

/** @import { Annotation, KeptReplay } from "../../types/replays.js" */
/** @import { Api } from "../lib/api.js" */
/** @import { Context } from "./shell.js" */

/**
 * Reads lines of `name=value`, or of `name: value` as labels are displayed.
 * @param {string} text
 */
function parseLabels(text) {
  const labels = new Map();
  for (const line of text.split("\n").filter((each) => each.trim())) {
    const [, name, value] = /^\s*(\S.*?)\s*(?:=|: )\s*(.*?)\s*$/.exec(line) ?? [];
    if (!name) throw new Error(`Write each label as name=value; "${line.trim()}" is not.`);
    if (labels.has(name)) throw new Error(`The label "${name}" is given twice.`);
    labels.set(name, value);
  }
  return labels.size > 0 ? Object.fromEntries(labels) : undefined;
}

/** @param {Annotation} note */
function noteRow({ time, actor, labels, score, comment }) {
  const scored = score !== null && badge(`Score ${score}`, { tone: "accent" });
  return h(
    "li",
    {},
    h("p", { class: "hint" }, `${actorName(actor)}, ${dateAndTime(time)}`),
    h("div", { class: "row" }, scored, ...addedLabelBadges(labels)),
    h("p", { class: "comment" }, visible(comment)),
  );
}

/**
 * @param {Api} api
 * @param {AbortSignal} signal
 */
export function replayNotes(api, signal) {
  const summary = h("summary");
  const list = h("ol", { tabindex: 0, "aria-label": "Signed notes" });
  const element = h("details", { class: "notes card", open: true, hidden: true }, summary, list);
  let shown = 0;
  return {
    element,
    /** @param {KeptReplay} replay */
    async update({ id, annotations = 0 }) {
      if (annotations === shown) return;
      try {
        const { items } = await api.get(path`replays/${id}/annotations`, { signal });
        fill(list, ...items.toReversed().map(noteRow));
        shown = annotations;
      } catch (error) {
        fill(list, h("li", { class: "problem" }, messageOf(error)));
      }
      summary.textContent = plural(annotations, "signed note");
      element.hidden = annotations === 0;
    },
  };
}

/**
 * @param {Context} context
 * @param {KeptReplay} replay
 * @param {() => unknown} onChange
 */
export function openAddNote({ api }, replay, onChange) {
  const obstacle = obstacleTo(replay);
  if (obstacle) return openNotice("No note can be added now", obstacle);
  const score = h("input", { name: "score", type: "number", step: "any" });
  const labels = h("textarea", { name: "labels", rows: 3, placeholder: "outcome=success" });
  const comment = h("textarea", { name: "comment", rows: 3 });
  const hint =
    "The note is signed into the replay under your name, and takes the place of an earlier score or label.";
  return openDialog({
    title: "Add labels or a score",
    body: [
      field("Score", score),
      field("Labels", labels, "One name=value on each line."),
      field("Comment", comment),
      h("p", { class: "hint" }, hint),
    ],
    submit: "Add note",
    async action() {
      const note = {
        score: score.value ? score.valueAsNumber : undefined,
        labels: parseLabels(labels.value),
        comment: comment.value.trim() || undefined,
      };
      if (JSON.stringify(note) === "{}") throw new Error("Give a score, a label or a comment.");
      await api.post(path`replays/${replay.id}/annotations`, note);
      await onChange();
    },
  });
}
