// The tags that say what has been added to a replay since its session. The HTML export uses this too.

import { actorName, shorten } from "../lib/format.js";
import { badge } from "./badges.js";

/** @import { KeptReplay } from "../../types/replays.js" */

/**
 * They look unlike the session's own labels, which the agent's side chose.
 * @param {KeptReplay["added_labels"] | null} labels
 */
export function addedLabelBadges(labels) {
  const look = { tone: "accent", title: "Added after the session" };
  return Object.entries(labels ?? {}).map(([name, value]) =>
    badge(shorten(`${name}: ${value}`, 60), look),
  );
}

/** @param {Pick<KeptReplay, "score" | "scored_by" | "added_labels">} replay */
export function evaluationBadges({ score, scored_by, added_labels }) {
  const labels = addedLabelBadges(added_labels);
  if (typeof score !== "number") return labels;
  return [badge(`Score ${score}, by ${actorName(scored_by)}`, { tone: "accent" }), ...labels];
}
