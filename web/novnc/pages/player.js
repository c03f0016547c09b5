// One replay, finished or still being recorded.

import { hasCode, path } from "../lib/api.js";
import { fill, h, slot } from "../lib/dom.js";
import { dateAndTime, messageOf, sessionName } from "../lib/format.js";
import { Playback } from "../lib/playback.js";
import { ReplayReader } from "../lib/replay-reader.js";
import { may } from "../lib/roles.js";
import { linkTo, replaceRoute } from "../lib/route.js";
import { coalesce, sleep } from "../lib/timing.js";
import { badge, isolationBadge, labelBadges, originBadge } from "../parts/badges.js";
import { button, copyText, loading, placeholder, toast, tool } from "../parts/controls.js";
import { openErase, openRecord } from "../parts/erase-dialogs.js";
import { EventList } from "../parts/event-list.js";
import { REPLAY_FILE, openExport } from "../parts/export-dialogs.js";
import { evaluationBadges } from "../parts/replay-badges.js";
import { describeHold, openDelete, openHold } from "../parts/replay-dialogs.js";
import { openAddNote, replayNotes } from "../parts/replay-notes.js";
import { fetchedPicture } from "../parts/replay-picture.js";
import { replayScreen } from "../parts/replay-screen.js";
import { transport } from "../parts/transport.js";

/** @import { KeptReplay } from "../../types/replays.js" */
/** @import { Context, Page } from "../parts/shell.js" */
/** @typedef {{verdict: string, message: string}} Check */

const FOLLOW_MS = 1000;
/** Safari refuses more than a few changes of the address in a second. */
const ADDRESS_DELAY_MS = 400;

/** @type {Record<string, Parameters<typeof badge>>} */
const VERDICTS = {
  checking: ["Verifying…", { icon: "clock" }],
  intact: ["Verified", { icon: "shield", tone: "good" }],
  unsealed: ["Not sealed yet", { icon: "clock", tone: "warn" }],
  recovered: ["Recovered after a crash", { icon: "alert", tone: "warn" }],
  altered: ["Altered", { icon: "alert", tone: "bad" }],
  failed: ["Not verified", { icon: "alert", tone: "bad" }],
};

/**
 * @param {KeptReplay} replay
 * @param {Check} check
 * @param {string} unreadable
 * @param {HTMLElement | null} origin
 */
function titleOf(replay, { verdict, message }, unreadable, origin) {
  const [text, look] = VERDICTS[verdict] ?? VERDICTS.failed;
  return [
    h("h1", {}, sessionName(replay)),
    h(
      "div",
      { class: "row" },
      badge(text, { ...look, title: message }),
      replay.state === "recording" && badge("Recording", { icon: "camera", tone: "accent" }),
      replay.holds.length > 0 && badge("Legal hold", { icon: "lock", tone: "human" }),
      isolationBadge(replay.isolation),
      badge(dateAndTime(replay.started_at), { tone: "outline" }),
      origin,
      ...labelBadges(replay.labels),
      ...evaluationBadges(replay),
    ),
    ...replay.holds.map((hold) => h("p", { class: "hint" }, describeHold(hold))),
    h(
      "p",
      { class: "problem", role: "alert" },
      look?.tone === "bad" ? messageOf(message) : unreadable,
    ),
  ];
}

class Player {
  #context;
  #replay;
  #signal;
  #reader;
  #timeline;
  #playback;
  #screen;
  #events;
  #notes;
  #title = h("div", { class: "page-title" });
  /** @type {Check} */
  #check = { verdict: "checking", message: "" };
  /** Why the list of events is incomplete, if it is. */
  #unreadable = "";

  /**
   * @param {Context} context
   * @param {KeptReplay} replay
   * @param {number} sought the event that the address names, or 0
   * @param {AbortSignal} signal
   */
  constructor(context, replay, sought, signal) {
    this.#context = context;
    this.#replay = replay;
    this.#signal = signal;
    this.#reader = new ReplayReader(context.api, replay.id, sought);
    const timeline = (this.#timeline = this.#reader.timeline);
    const playback = (this.#playback = new Playback(timeline, signal));
    const controls = transport(replay.started_at, timeline, playback, signal);
    const picture = fetchedPicture(context.api, replay.id, timeline, signal);
    this.#screen = replayScreen(replay, picture, timeline, playback, signal);
    this.#events = new EventList(timeline, playback, controls.setEntries, signal);
    this.#notes = replayNotes(context.api, signal);
    playback.addEventListener("change", this.#updateAddress, { signal });
    this.elements = [
      h("header", { class: "page-header" }, this.#title, this.#tools()),
      h("div", { class: "workspace-main" }, this.#screen.element, controls.element),
      h("aside", { class: "workspace-side" }, this.#notes.element, this.#events.element),
    ];
  }

  #tools() {
    const [context, playback] = [this.#context, this.#playback];
    const isAdmin = may(context.me, "administer");
    const link = () => new URL(this.#moment(), location.href).href;
    const log = linkTo({ log: true, replay: this.#replay.id });
    // What a form offers depends on the holds, which a colleague may have changed.
    const afresh = (/** @type {() => unknown} */ open) => async () => {
      playback.pause();
      await this.refresh();
      if (!this.#signal.aborted) await open();
    };
    const record = afresh(() => openRecord(context, this.#subject(), playback.entry?.seq ?? 1));
    const addNote = afresh(() => openAddNote(context, this.#replay, this.refresh));
    const hold = afresh(() => openHold(context, this.#replay, this.refresh));
    const erase = afresh(() => openErase(context, this.#subject()));
    const remove = afresh(() => openDelete(context, this.#replay));
    return h(
      "div",
      { class: "row tools" },
      tool("Show this event's record", "file", record),
      tool("Copy a link to this moment", "link", () => copyText(link())),
      tool("Add labels or a score", "plus", addNote),
      tool("Verify offline", "shield", () => openExport(context, this.#replay, REPLAY_FILE)),
      tool("Show this replay's audit log", "history", () => location.assign(log)),
      isAdmin && tool("Legal hold", "lock", hold),
      isAdmin && tool("Delete replay", "trash", remove),
      isAdmin && button("Erase", erase, { kind: "quiet" }),
      button("Export", () => openExport(context, this.#replay), { icon: "download" }),
    );
  }

  #subject() {
    // The page is built anew, since its lines and its picture still hold what was erased.
    const onErased = () => {
      if (this.#signal.aborted) return;
      replaceRoute(this.#moment());
      window.dispatchEvent(new HashChangeEvent("hashchange"));
    };
    const position = this.#playback.screenAt;
    return { replay: this.#replay, timeline: this.#timeline, position, onErased };
  }

  #moment() {
    const { pinned, position } = this.#playback;
    const moment = pinned ? { seq: pinned.seq } : { at_ms: Math.round(position) || null };
    return linkTo({ replay: this.#replay.id, ...moment });
  }

  #updateAddress = coalesce(async () => {
    await sleep(ADDRESS_DELAY_MS, this.#signal);
    if (!this.#signal.aborted && !this.#playback.playing) replaceRoute(this.#moment());
  });

  #showTitle = slot(this.#title, (/** @type {unknown} */ _state) => {
    const parent = this.#timeline.parent;
    const origin = parent && originBadge(this.#context.me, parent);
    return titleOf(this.#replay, this.#check, this.#unreadable, origin);
  });

  #render() {
    this.#showTitle([
      this.#replay.state,
      this.#replay.holds,
      this.#replay.annotations,
      this.#check,
      this.#unreadable,
      this.#timeline.parent,
    ]);
  }

  /** Reads what is new in the replay. */
  refresh = coalesce(async () => {
    const signal = this.#signal;
    const replay = await this.#context.api.get(path`replays/${this.#replay.id}`, { signal });
    // A damaged replay still opens, with its verdict and whatever could be read.
    this.#unreadable = await this.#reader
      .catchUp(replay.duration_ms, signal)
      .then(() => "", messageOf);
    this.#replay = replay;
    this.#playback.live = replay.state === "recording";
    this.#events.refilter();
    this.#screen.update();
    this.#render();
    await this.#notes.update(replay);
  });

  /** @param {URLSearchParams} route */
  goTo(route) {
    const entry = route.has("seq") && this.#timeline.entryOf(Number(route.get("seq")));
    if (entry) return this.#playback.pin(entry);
    if (route.has("seq")) toast("The event that this link names is not in the replay", "bad");
    this.#playback.seek(Number(route.get("at_ms")) || 0);
  }

  async #verify() {
    const route = path`replays/${this.#replay.id}/verify`;
    this.#check = await this.#context.api
      .get(route, { signal: this.#signal })
      .catch((error) => ({ verdict: "failed", message: messageOf(error) }));
    this.#render();
  }

  /** Verifies the replay, and keeps up with it while it is being recorded. */
  async follow() {
    await this.#verify();
    if (!this.#playback.live) return;
    while (this.#playback.live && !this.#signal.aborted) {
      await sleep(FOLLOW_MS, this.#signal);
      await this.refresh().catch((error) => {
        if (!hasCode(error, "unreachable", "rate_limited")) throw error;
      });
    }
    await this.#verify();
  }
}

/** @type {Page} */
export function playerPage(context, route, signal) {
  const element = h("div", { class: "workspace" }, loading("Loading the replay…"));

  async function run() {
    const id = route.get("replay") ?? "";
    // With nothing or a dot in its place, the request would go to another route.
    if (/^\.*$/.test(id)) throw new Error("The address names no replay.");
    const replay = await context.api.get(path`replays/${id}`, { signal });
    const player = new Player(context, replay, Number(route.get("seq")), signal);
    await player.refresh();
    fill(element, ...player.elements);
    player.goTo(route);
    await player.follow();
  }

  run().catch((error) => {
    const back = h("a", { class: "button", href: linkTo({ replays: true }) }, "All replays");
    fill(element, placeholder("search", "This replay cannot be shown", messageOf(error), back));
  });
  return element;
}
