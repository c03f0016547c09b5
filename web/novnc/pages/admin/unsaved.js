// Edits of policies that have not been saved. They last as long as the tab, whatever page it shows
// meanwhile, and the browser asks before it closes or reloads a tab that has any.

/** @import { Policy } from "../../../types/admin.js" */
/** @import { Scope } from "./scope.js" */

/**
 * @typedef {object} Draft
 * @property {string} name
 * @property {string} revision of the stored policy that it would replace
 * @property {Policy} base what the editor started from
 * @property {Record<string, any> | string} content a document in the form, or its text as JSON
 */

/** @type {Map<string, Map<string, Draft>>} */
const byOwner = new Map();

/**
 * The unsaved drafts of this person in this project, by the link to their editor.
 * @param {Scope} scope
 */
export function unsavedIn({ me, project }) {
  const owner = JSON.stringify([me.subject, project]);
  const drafts = byOwner.get(owner) ?? new Map();
  byOwner.set(owner, drafts);
  return /** @type {Map<string, Draft>} */ (drafts);
}

window.addEventListener("beforeunload", (event) => {
  if ([...byOwner.values()].some((drafts) => drafts.size > 0)) event.preventDefault();
});
