// One session: its screen, what it is doing, what it is waiting for, and the means to step in.

import { describeUnsaved } from "../lib/describe.js";
import { fill, h, slot } from "../lib/dom.js";
import { messageOf, sessionName, shorten, visible } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { holdsControl, isOver, may } from "../lib/roles.js";
import { linkTo } from "../lib/route.js";
import { watchSession } from "../lib/session-watch.js";
import {
  badge,
  controllerBadge,
  isolationBadge,
  labelBadges,
  setupBadges,
} from "../parts/badges.js";
import { clipboardPanel } from "../parts/clipboard-panel.js";
import { controlBar } from "../parts/control-bar.js";
import { button, connectionTrouble, loading, placeholder, tool } from "../parts/controls.js";
import { countdown } from "../parts/countdown.js";
import { FEED_LINES, Feed } from "../parts/feed.js";
import { filesPanel } from "../parts/files-panel.js";
import { keyBar } from "../parts/key-bar.js";
import { lifecycleTools } from "../parts/lifecycle.js";
import { LiveView } from "../parts/live-view.js";
import { portsPanel, programsOf } from "../parts/ports-panel.js";
import { openEndSession, openShare } from "../parts/session-dialogs.js";
import { tabs } from "../parts/tabs.js";
import { TerminalDrawer } from "../parts/terminal.js";
import { waitingCards } from "../parts/waiting-cards.js";

/** @import { Identity, Session } from "../../types/api.js" */
/** @import { Context, Page } from "../parts/shell.js" */

/** @param {Identity} me */
const opensPorts = (me) => may(me, "operate") || may(me, "manage");

/** @param {string} id */
const replayLink = (id) => h("a", { class: "button", href: linkTo({ replay: id }) }, "Open replay");

/**
 * The name, the badges and the small buttons.
 * @param {Context} context
 * @param {HTMLElement} desk the screen and its key bar
 * @param {TerminalDrawer} terminal
 * @param {ReturnType<typeof portsPanel>} ports
 * @param {AbortSignal} signal
 */
function heading(context, desk, terminal, ports, signal) {
  const { me } = context;
  const timeLeft = countdown(signal);
  const title = h("div", { class: "page-title" });
  const tools = h("div", { class: "row tools" });
  /** @type {Session} */
  let session;

  /** @type {(state: {over: boolean, mine: boolean}) => void} */
  const showTools = slot(tools, ({ over, mine }) => {
    const replay = replayLink(session.id);
    if (over) return [may(me, "audit") && replay];
    return [
      ...(opensPorts(me) ? programsOf(session) : []).map((program) =>
        button(program.name, () => ports.launch(program), { icon: program.icon, kind: "quiet" }),
      ),
      mine && tool("Open terminal", "terminal", () => terminal.open()),
      document.fullscreenEnabled && tool("Full screen", "expand", () => desk.requestFullscreen()),
      may(me, "operate") && tool("Share", "link", () => openShare(context, session)),
      may(me, "audit") && tool("Open replay", "history", () => replay.click()),
      may(me, "manage") && tool("End session", "power", () => openEndSession(context, session)),
    ];
  });

  /** @param {Session} latest */
  function update(latest) {
    session = latest;
    const { policy } = session;
    timeLeft.update(session);
    fill(
      title,
      h("h1", {}, sessionName(session)),
      h(
        "div",
        { class: "row" },
        controllerBadge(me, session),
        timeLeft.element,
        isolationBadge(session.isolation),
        typeof policy === "string" && badge(visible(`policy: ${policy}`), { tone: "outline" }),
        ...setupBadges(me, session),
        ...labelBadges(session.labels),
      ),
      ...describeUnsaved(session).map((text) => h("p", { class: "problem" }, text)),
      session.state === "running" &&
        session.sleep_error &&
        h("p", { class: "problem" }, `It could not sleep. ${messageOf(session.sleep_error)}`),
    );
    showTools({ over: isOver(session), mine: holdsControl(me, session) });
  }

  return { title, tools, update };
}

/**
 * What this session waits for, shown beside the screen so that it can be decided there.
 * @param {Context} context
 * @param {string} id
 * @param {AbortSignal} signal
 */
function waitingList(context, id, signal) {
  const help = h("div", { class: "stack" });
  const showHelp = slot(help, (/** @type {string | undefined} */ message) => [
    message !== undefined &&
      h(
        "article",
        { class: "callout card", role: "alert" },
        h("h3", {}, icon("help"), "The agent needs help"),
        message !== "" && h("blockquote", {}, shorten(message, 2000)),
        h("p", { class: "hint" }, "It goes on when a person takes over and hands back."),
      ),
  ]);
  const cards = waitingCards(context, signal, id);
  return { element: h("div", { class: "waiting stack" }, help, cards), showHelp };
}

/** @type {Page} */
export function sessionPage(context, route, signal) {
  const { api, me } = context;
  const id = route.get("session") ?? "";
  const view = new LiveView(api, me, signal);
  const keys = keyBar(view);
  const terminal = new TerminalDrawer(api, id, signal);
  const desk = h("div", { class: "workspace-main desk" }, view.element, keys.element);
  const ports = portsPanel(api, id, signal);
  const head = heading(context, desk, terminal, ports, signal);
  const lifecycle = lifecycleTools(context, () => refresh());
  const waiting = waitingList(context, id, signal);
  const feed = new Feed(signal);
  const files = filesPanel(context, id, signal);
  const clipboard = clipboardPanel(api, id);
  const control = controlBar(context, id, {
    async onChange() {
      await refresh();
      if (view.element.classList.contains("interactive")) view.focus();
    },
    unfinished: () => [keys.unfinished(), files.unfinished()].filter(Boolean),
  });
  terminal.onLeave = () => view.leave();
  view.onSkip = async () => {
    if (document.fullscreenElement) await document.exitFullscreen();
    control.focus();
  };
  const operatorTabs = [
    { name: "Files", panel: files.element, onShow: files.refresh },
    { name: "Clipboard", panel: clipboard.element },
  ];
  const side = tabs("Session", [
    { name: "Activity", panel: feed.element },
    ...(may(me, "operate") ? operatorTabs : []),
    ...(opensPorts(me) ? [{ name: "Ports", panel: ports.element, onShow: ports.refresh }] : []),
  ]);
  const layout = [
    h(
      "header",
      { class: "page-header" },
      head.title,
      lifecycle.element,
      head.tools,
      control.element,
    ),
    desk,
    terminal.element,
    h("aside", { class: "workspace-side" }, waiting.element, side),
  ];
  const element = h("div", { class: "workspace" }, loading("Loading the session…"));

  const refresh = watchSession(api, id, {
    signal,
    history: FEED_LINES,
    onSession(session) {
      const mine = holdsControl(me, session);
      if (!layout[0].isConnected) fill(element, ...layout);
      element.classList.toggle("over", isOver(session));
      head.update(session);
      lifecycle.update(session);
      control.update(session);
      ports.update(session);
      view.update(session);
      waiting.showHelp(session.waiting?.help?.message);
      files.setInControl(mine);
      clipboard.setInControl(mine);
      keys.setInControl(mine);
      if (!mine) terminal.close();
    },
    onEvent(event) {
      feed.add(event);
      view.draw(event);
      if (event.type.startsWith("download.") && files.element.offsetParent) files.refresh();
      if (/^port\.(opened|closed)$/.test(event.type) && ports.element.offsetParent) ports.refresh();
    },
    onTrouble: (error) => fill(element, connectionTrouble(messageOf(error))),
    onGone(error) {
      const back = h("a", { class: "button", href: "#" }, "All sessions");
      const title = "This session cannot be shown";
      // A replay may outlive its session's record, or come from another server.
      const replay = id !== "" && may(me, "audit") && replayLink(id);
      fill(element, placeholder("search", title, messageOf(error), back, replay));
    },
  });
  return element;
}
