// One replay, finished or still being recorded.

import { hasCode, path } from "../lib/api.js";
import { fill, h, slot } from "../lib/dom.js";
import { dateAndTime, messageOf, sessionName } from "../lib/format.js";
import { Playback } from "../lib/playback.js";
import { ReplayReader } from "../lib/replay-reader.js";
import { linkTo, replaceRoute } from "../lib/route.js";
import { coalesce, sleep } from "../lib/timing.js";
import { badge, isolationBadge, labelBadges, originBadge } from "../parts/badges.js";
import { button, copyText, loading, placeholder, toast, tool } from "../parts/controls.js";
import { EventList } from "../parts/event-list.js";
import {
  describeHold,
  openDelete,
  openExport,
  openHold,
  openRecord,
} from "../parts/replay-dialogs.js";
import { fetchedPicture } from "../parts/replay-picture.js";
import { replayScreen } from "../parts/replay-screen.js";
import { transport } from "../parts/transport.js";

/** @import { Replay } from "../../types/api.js" */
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
 * @param {Replay} replay
 * @param {Check} check
 * @param {string} unreadable
 * @param {HTMLElement | null} origin
 */
function titleOf(replay, { verdict, message }, unreadable, origin) {
  const [text, look] = VERDICTS[verdict] ?? VERDICTS.failed;
  const holds = replay.holds.map(describeHold).join("\n");
  return [
    h("h1", {}, sessionName(replay)),
    h(
      "div",
      { class: "row" },
      badge(text, { ...look, title: message }),
      replay.state === "recording" && badge("Recording", { icon: "camera", tone: "accent" }),
      holds !== "" && badge("Legal hold", { icon: "lock", tone: "human", title: holds }),
      isolationBadge(replay.isolation),
      badge(dateAndTime(replay.started_at), { tone: "outline" }),
      origin,
      ...labelBadges(replay.labels),
    ),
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
  #title = h("div", { class: "page-title" });
  /** @type {Check} */
  #check = { verdict: "checking", message: "" };
  /** Why the list of events is incomplete, if it is. */
  #unreadable = "";

  /**
   * @param {Context} context
   * @param {Replay} replay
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
    playback.addEventListener("change", this.#updateAddress, { signal });
    this.elements = [
      h("header", { class: "page-header" }, this.#title, this.#tools()),
      h("div", { class: "workspace-main" }, this.#screen.element, controls.element),
      h("aside", { class: "workspace-side" }, this.#events.element),
    ];
  }

  #tools() {
    const [context, playback] = [this.#context, this.#playback];
    const isAdmin = context.me.role === "admin";
    const link = () => new URL(this.#moment(), location.href).href;
    const record = () => openRecord(context, this.#replay, playback.entry?.seq ?? 1);
    return h(
      "div",
      { class: "row tools" },
      tool("Show this event's record", "file", record),
      tool("Copy a link to this moment", "link", () => copyText(link())),
      isAdmin && tool("Legal hold", "lock", () => openHold(context, this.#replay, this.refresh)),
      isAdmin && tool("Delete replay", "trash", () => openDelete(context, this.#replay)),
      button("Export", () => openExport(context, this.#replay), { icon: "download" }),
    );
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
    const replay = await context.api.get(path`replays/${route.get("replay") ?? ""}`, { signal });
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
