// All that waits for a person, as one list of cards: across sessions, or beside one.

import { h } from "../lib/dom.js";
import { approvalCard } from "./approval-card.js";
import { cardList } from "./card-list.js";
import { downloadRow } from "./download-row.js";
import { helpCard } from "./help-card.js";

/** @import { Card } from "./card-list.js" */
/** @import { Context } from "./shell.js" */
/** @typedef {{id: string, session: string, data: any, make: (life: AbortSignal) => Card<any>}} Item */

/**
 * It is one list, since a card that joined a list above would move all those below it.
 * @param {Context} context
 * @param {AbortSignal} signal
 * @param {string} [only] a session, whose page shows its call for help itself
 */
export function waitingCards(context, signal, only) {
  const { fleet } = context;
  const place = only ? "session" : "inbox";

  /** @returns {Item[]} */
  const items = () => [
    ...fleet.approvals.map((data) => ({
      id: data.id,
      session: data.session,
      data,
      make: (/** @type {AbortSignal} */ life) => approvalCard(context, data, life, place),
    })),
    ...(only ? [] : fleet.needingHelp).map((data) => ({
      id: `${data.id} ${data.waiting?.help?.since}`,
      session: data.id,
      data,
      make: (/** @type {AbortSignal} */ life) => helpCard(context, data, life),
    })),
    ...[...fleet.downloads, ...fleet.kept].map((data) => ({
      id: `${data.session}/${data.id}`,
      session: data.session,
      data,
      make: () => downloadRow(context, data.session, place),
    })),
  ];

  const element = h("div", { class: "stack cards" });
  const show = cardList(
    element,
    (/** @type {Item} */ { make }, life) => {
      const card = make(life);
      return { ...card, update: ({ data }) => card.update?.(data) };
    },
    signal,
  );
  fleet.watch(() => show(items().filter(({ session }) => !only || session === only)), signal);
  return element;
}
