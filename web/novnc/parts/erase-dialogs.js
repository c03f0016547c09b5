// The forms that show an event's record, and erase a text, a stretch of the screen or one event.

import { hasCode, path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { plural, shorten, stopwatch } from "../lib/format.js";
import { fetchEvent } from "../lib/replay-reader.js";
import { may } from "../lib/roles.js";
import { button, checkbox, field, toast } from "./controls.js";
import { openDialog } from "./dialog.js";
import { obstacleTo, openFinalStep, openNotice, reasonField } from "./replay-dialogs.js";
import { stretchPicker } from "./stretch-picker.js";

/** @import { ReplayEvent } from "../../types/api.js" */
/** @import { Findings, KeptReplay, Stretch } from "../../types/replays.js" */
/** @import { Timeline } from "../lib/timeline.js" */
/** @import { Context } from "./shell.js" */

/**
 * The replay that the player has open.
 * @typedef {object} Subject
 * @property {KeptReplay} replay
 * @property {Timeline} timeline
 * @property {number} position the moment whose screen is shown
 * @property {() => void} onErased
 */

const MAX_RECORD_CHARACTERS = 100_000;
const MAX_TEXT_CHARACTERS = 1024;
const WIDER_STRETCH = /from_ms (\d+) and to_ms (\d+)/;
const OUT_OF_REACH = "Exports, backups and snapshots that were made before are not changed.";
const APPROVALS_GO = "The session's approvals will say only who decided what, and when.";
const MAX_NAMES_SHOWN = 300;
const REMAINS = {
  description: "the session's own labels",
  actors: "the name of someone who acted",
  notes: "the reason of an earlier erasure",
};
/** @type {Record<string, string>} why the stretch of screen begins where it does */
const CAUSES = {
  input: "It begins where the text was first entered.",
  seen: "It begins before the text was first seen, since it may have been on show by then.",
  parent: "It begins at the start, since this session is a copy of another.",
  unrecorded_input: "It begins at a takeover or a typed secret, whose keys are not recorded.",
  erased_event: "It begins at an event that is erased already, and may have held the text.",
};

/**
 * Erases a stretch. Frames build on each other, so the server may want a wider one. The picker
 * then shows that, and nothing is erased until the person has pressed again.
 * @param {Context} context
 * @param {string} id
 * @param {ReturnType<typeof stretchPicker> | null} picker
 * @param {object} body
 */
async function erase({ api }, id, picker, body) {
  try {
    return await api.post(path`replays/${id}/erase`, body);
  } catch (error) {
    const wider = hasCode(error, "conflict") && WIDER_STRETCH.exec(`${error}`);
    if (!wider || !picker) throw error;
    picker.set({ from_ms: Number(wider[1]), to_ms: Number(wider[2]) });
    throw new Error(
      "Nothing was erased yet. Pictures build on each other, so more has to go, as is now shown. " +
        "Press again if it may.",
    );
  }
}

/**
 * @param {Findings["events"]} events
 * @param {Timeline} timeline
 */
function eventRows(events, timeline) {
  const rows = events.map(({ seq, at_ms, type, part }) =>
    h(
      "li",
      {},
      h("time", {}, stopwatch(timeline.entryOf(seq)?.at ?? Math.min(at_ms, timeline.duration))),
      h("span", {}, timeline.entryOf(seq)?.line.text ?? `Event ${seq}`),
      h("span", { class: "hint" }, part ? `${type}, a part of it` : type),
    ),
  );
  return h("ol", { class: "findings", tabindex: 0, "aria-label": "Events that hold it" }, ...rows);
}

/** @param {Findings["remains"]} remains */
function remainsWarning(remains) {
  const places = remains.map((place) => REMAINS[place] ?? place).join(" and ");
  const text = `The text is also in ${places}. Only deleting the replay removes it from there.`;
  return h("p", { class: "problem" }, remains.length > 0 && text);
}

/**
 * The downloads that the session left held. Their contents are not searched.
 * @param {Context} context
 * @param {string} id
 */
async function keptFiles({ api }, id) {
  const route = path`sessions/${id}/downloads`;
  const all = await api.list(route).catch((error) => {
    if (!hasCode(error, "not_found")) throw error;
    return [];
  });
  const left = all.filter(({ state }) => state === "held");
  const names = shorten(left.map(({ name }) => name).join(", "), MAX_NAMES_SHOWN);
  const choice = checkbox("Delete these files too");
  return {
    elements:
      left.length > 0
        ? [
            h("h3", {}, `${plural(left.length, "held file")}, not searched`),
            h("p", { class: "problem" }, `The text may also be in: ${names}`),
            choice.element,
          ]
        : [],
    async deleteIfChosen() {
      // After a failure, the next press goes on from there.
      for (; choice.input.checked && left.length > 0; left.shift()) {
        await api.post(route + path`/${left[0].id}/reject`);
      }
    },
  };
}

/**
 * Shows where a text was found, and erases all of that.
 * @param {Context} context
 * @param {Subject} subject
 * @param {string} text
 * @param {Findings} found
 * @param {Awaited<ReturnType<typeof keptFiles>>} files
 */
function openFindings(context, { replay, timeline, onErased }, text, found, files) {
  const { events, screen, remains } = found;
  const whole = screen[0] && { from_ms: screen[0].from_ms, to_ms: screen[screen.length - 1].to_ms };
  const picker = whole ? stretchPicker(context.api, replay.id, timeline, whole) : null;
  const proposed = JSON.stringify(picker?.value());
  const reason = reasonField(replay.id);
  const why =
    `${CAUSES[screen[0]?.cause] ?? ""} Pictures are not searched, and a text can come back by ` +
    "scrolling, so it runs to the end. Narrow it only if you have watched the rest.";
  const dialog = openFinalStep({
    title: "Erase this text for good?",
    body: [
      h(
        "h3",
        {},
        events.length ? `The content of ${plural(events.length, "event")}` : "No event holds it",
      ),
      events.length > 0 && eventRows(events, timeline),
      h("h3", {}, "The stretch of screen that may show it"),
      h("p", { class: "hint" }, picker ? why : "No picture is left that could show it."),
      picker?.element,
      remainsWarning(remains),
      ...files.elements,
      ...reason.elements,
      h("p", { class: "hint" }, events.length > 0 && `${APPROVALS_GO} `, OUT_OF_REACH),
    ],
    submit: "Erase for good",
    busy: "Erasing…",
    async action() {
      const stretch = JSON.stringify(picker?.value()) === proposed ? {} : picker?.value();
      const body = { text, ...stretch, reason: reason.value() };
      /** @type {Findings} */
      const gone = await erase(context, replay.id, picker, body);
      await files.deleteIfChosen();
      const pictures = gone.screen.length > 0 ? " and the screen" : "";
      toast(`Erased ${plural(gone.events.length, "event")}${pictures}`);
      onErased();
    },
  });
  dialog.classList.add("wide");
}

/**
 * @param {Context} context
 * @param {Subject} subject
 */
function openEraseScreen(context, { replay, timeline, position, onErased }) {
  /** @type {Stretch} */
  const here = { from_ms: position, to_ms: position };
  const picker = stretchPicker(context.api, replay.id, timeline, here);
  const reason = reasonField(replay.id);
  const hint = `Events are not erased, and they may hold the page's text. ${OUT_OF_REACH}`;
  const dialog = openFinalStep({
    title: "Erase a stretch of the screen",
    body: [picker.element, ...reason.elements, h("p", { class: "hint" }, hint)],
    submit: "Erase for good",
    busy: "Erasing…",
    async action() {
      await erase(context, replay.id, picker, { ...picker.value(), reason: reason.value() });
      toast("Erased that stretch of the screen");
      onErased();
    },
  });
  dialog.classList.add("wide");
}

/**
 * Asks for the text to erase. It changes nothing yet.
 * @param {Context} context
 * @param {Subject} subject
 * @param {string} [suggested]
 */
export function openErase(context, subject, suggested = "") {
  const { replay, timeline } = subject;
  const obstacle = obstacleTo(replay);
  if (obstacle) return openNotice("Nothing can be erased now", obstacle);
  const input = h("textarea", {
    name: "text",
    rows: 2,
    required: true,
    autocomplete: "off",
    spellcheck: "false",
  });
  input.value = suggested;
  const byHand = button("Choose a stretch of screen", () => {
    dialog.close();
    openEraseScreen(context, subject);
  });
  const hint = "You will see every event and stretch of screen that holds it before anything goes.";
  const dialog = openDialog({
    title: "Erase from this replay",
    body: [
      field("Text to erase", input, hint),
      timeline.frames.length > 0 && h("div", { class: "row" }, byHand),
    ],
    submit: "Find",
    busy: "Searching the replay…",
    async action(signal) {
      const text = input.value.trim();
      /** @type {Findings} */
      const found = await context.api.post(path`replays/${replay.id}/find`, { text }, { signal });
      const files = await keptFiles(context, replay.id);
      if (found.events.length + found.screen.length + files.elements.length === 0) {
        throw new Error(
          remainsWarning(found.remains).textContent ||
            "No event holds that text. Pictures are not searched, so if it is in one, choose that " +
              "stretch of screen.",
        );
      }
      if (signal.aborted) return;
      dialog.close();
      openFindings(context, subject, text, found, files);
    },
  });
  return dialog;
}

/**
 * The text that an event is about, if it has one that is short enough to look for.
 * @param {ReplayEvent} event
 */
function textOf({ data }) {
  const text = data?.params?.text ?? data?.result?.text ?? data?.text;
  return typeof text === "string" && text.length <= MAX_TEXT_CHARACTERS ? text : "";
}

/**
 * @param {Context} context
 * @param {Subject} subject
 * @param {number} seq
 */
function openEraseEvent(context, { replay, timeline, onErased }, seq) {
  // A terminal's command is one line that stands for many events.
  const left = [seq, ...(timeline.entryOf(seq)?.line.joined ?? [])];
  const reason = reasonField(replay.id);
  const warning = `Other events and the screen may hold the same content, and will keep it. ${APPROVALS_GO}`;
  openFinalStep({
    title:
      left.length > 1
        ? `Erase the ${left.length} events of this line?`
        : `Erase only event ${seq}?`,
    body: [h("p", {}, warning), ...reason.elements],
    submit: left.length > 1 ? "Erase these events" : "Erase this event",
    busy: "Erasing…",
    async action() {
      // After a failure, the next press goes on from there.
      for (; left.length > 0; left.shift()) {
        await erase(context, replay.id, null, { seq: left[0], reason: reason.value() });
      }
      onErased();
    },
  });
}

/**
 * Shows an event as it was recorded. An admin can go on to erase it.
 * @param {Context} context
 * @param {Subject} subject
 * @param {number} seq
 */
export async function openRecord(context, subject, seq) {
  const event = await fetchEvent(context.api, subject.replay.id, seq);
  const isServersNote = event.type.startsWith("replay.") && event.type !== "replay.annotated";
  const isErasable = may(context.me, "administer") && !event.erased && !isServersNote;
  /** @type {(label: string, open: () => unknown) => HTMLElement} */
  const onward = (label, open) =>
    button(label, () => {
      dialog.close();
      open();
    });
  const offers = obstacleTo(subject.replay) ?? [
    h(
      "div",
      { class: "row" },
      onward("Erase a text everywhere", () => openErase(context, subject, textOf(event))),
      onward("Erase only this event", () => openEraseEvent(context, subject, seq)),
    ),
  ];
  const text = shorten(JSON.stringify(event, null, 2), MAX_RECORD_CHARACTERS);
  const record = h("pre", { tabindex: 0 }, text);
  const dialog = openNotice(`Event ${seq}`, [record, ...(isErasable ? offers : [])]);
}
