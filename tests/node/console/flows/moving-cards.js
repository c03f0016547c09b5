// Clicks in an inbox whose cards keep arriving, expiring and being decided. The page is measured
// here, with none of the console's code, and each card is known by the reference in its address.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

import { seeded } from "../seeded.js";
import { button, see, until } from "../visit.js";

const STILL_MS = 700;
const DECIDING = "footer button.primary:visible";
const MAX_STEPS = 400;
const MAX_PENDING = 5;

/** Runs in the page. It notes each click on a card's button, with how long the card had been still. */
function witness() {
  const clicks = [];
  const seen = new WeakMap();
  let pressedAt = 0;
  const look = (card, now) => {
    const { x, y, height } = card.getBoundingClientRect();
    const box = [x, y, height];
    const before = seen.get(card);
    if (!before || box.some((value, index) => Math.abs(value - before.box[index]) >= 1)) {
      seen.set(card, { box, since: now });
    }
    return seen.get(card).since;
  };
  requestAnimationFrame(function onFrame() {
    document.querySelectorAll("article").forEach((card) => look(card, performance.now()));
    requestAnimationFrame(onFrame);
  });
  for (const type of ["pointerdown", "keydown"]) {
    document.addEventListener(type, (event) => (pressedAt = event.timeStamp), true);
  }
  const onClick = (event) => {
    // A click that misses must not leave the inbox.
    if (event.target.closest("a, .top-bar")) {
      event.preventDefault();
      event.stopPropagation();
    }
    const card = event.target.closest("footer button")?.closest("article");
    if (!card) return;
    const age = pressedAt - look(card, event.timeStamp);
    const ref = /ref=(\d+)/.exec(card.textContent)?.[1];
    clicks.push({ ref, age, by: event.pointerType || "keyboard", sent: false });
  };
  document.addEventListener("click", onClick, true);
  const { fetch } = window;
  window.fetch = (url, options) => {
    if (options?.method === "POST" && /approvals|downloads/.test(`${url}`)) {
      clicks.at(-1).sent = true;
    }
    return fetch(url, options);
  };
  Object.assign(window, { clicks });
}

/** Runs in the page: a bar above the cards, such as the one for a lost connection, comes or goes. */
function toggleBar() {
  const bar = document.getElementById("bar") ?? document.createElement("div");
  if (bar.isConnected) return bar.remove();
  bar.id = "bar";
  bar.style.height = "6px";
  document.querySelector("main")?.before(bar);
}

const boxesOf = (page) =>
  page
    .getByRole("article")
    .evaluateAll((cards) => cards.map((card) => card.getBoundingClientRect().toJSON()));

async function centreOf(locator) {
  const { x, y, width, height } = await locator.boundingBox();
  return { x: x + width / 2, y: y + height / 2 };
}

/** What happens in the inbox without the person: each function is one change. */
function otherPeople(visit, { admin, colleague, session, hasty, site }, random) {
  let count = 0;
  const run = async (where, command) => {
    const params = { command: `${command}?ref=${++count}`, background: true };
    assert.ok((await visit.api(admin, "POST", `sessions/${where}/exec`, params)).process);
    return count;
  };
  const pending = async () =>
    (await visit.api(admin, "GET", `approvals?state=pending&session=${session}`)).items;
  const deny = ({ id }) => visit.api(colleague, "POST", `approvals/${id}`, { decision: "deny" });
  return {
    pending,
    deny,
    async pay() {
      await Promise.all((await pending()).slice(MAX_PENDING).map(deny));
      return run(session, `curl -s -d amount=99000 ${site}/pay`);
    },
    payBriefly: () => run(hasty, `curl -s -d amount=99000 ${site}/pay`),
    download: () => run(session, `curl -s ${site}/run.sh`),
    async denyOne() {
      const all = await pending();
      if (all.length) await deny(random.pick(all));
    },
  };
}

/** The pointer rests on a card's Allow once while cards come and go around it. */
async function restOnACard(page, people, cardOf, outlast) {
  const first = cardOf(await people.pay());
  await first.waitFor();
  const second = cardOf(await people.pay());
  await second.waitFor();
  const held = cardOf(await people.download());
  await button(held, "Release").hover();
  const before = await boxesOf(page);
  const late = cardOf(await people.pay());
  await late.waitFor();
  assert.deepEqual((await boxesOf(page)).slice(0, 3), before, "an arrival went below the pointer");

  const target = await centreOf(button(first, "Allow once"));
  await page.mouse.move(target.x, target.y);
  await people.deny((await people.pending()).find(({ url }) => url.endsWith("ref=1")));
  await see(first, "Denied by grace");
  await sleep(outlast);
  assert.deepEqual((await boxesOf(page)).slice(0, 2), before.slice(0, 2), "an ended card stayed");
  await page.mouse.click(target.x, target.y);
  assert.deepEqual(await page.evaluate("clicks"), []);

  // A press that begins before a move is refused, however long it then lasts.
  const allow = button(second, "Allow once");
  await allow.click({ trial: true });
  await page.mouse.down();
  await page.evaluate(toggleBar);
  await page.evaluate(() => new Promise(requestAnimationFrame));
  await allow.and(page.locator(":not([aria-disabled])")).waitFor();
  await page.mouse.up();
  const [slow] = await page.evaluate("clicks");
  assert.deepEqual([slow.ref, slow.age < STILL_MS, slow.sent], ["2", true, false]);
}

/**
 * Gives every click that was made on a card's button, and the cards that were decided on purpose.
 */
export async function movingCards(visit, args) {
  const { operator, seed, steps, outlast } = args;
  const random = seeded(seed);
  const people = otherPeople(visit, args, random);
  const page = await visit.open(`#inbox&token=${operator}`, witness);
  await page.setViewportSize({ width: 1360, height: 1400 });
  const device = await page.context().newCDPSession(page);
  await device.send("Emulation.setTouchEmulationEnabled", { enabled: true });
  const cardOf = (ref) => page.getByRole("article").filter({ hasText: RegExp(`ref=${ref}\\D`) });
  await restOnACard(page, people, cardOf, outlast);

  const hands = {
    mouse: ({ x, y }) => page.mouse.click(x, y, { delay: random.below(60) }),
    async touch({ x, y }) {
      await device.send("Input.dispatchTouchEvent", {
        type: "touchStart",
        touchPoints: [{ x, y }],
      });
      await device.send("Input.dispatchTouchEvent", { type: "touchEnd", touchPoints: [] });
    },
    keyboard: () => page.keyboard.press(random.pick(["Enter", "Space"])),
  };
  /** Aims at one of some buttons, which may be gone or elsewhere by the time of the click. */
  const aim = (locator, choice = 0) =>
    locator.evaluateAll((buttons, choice) => {
      const target = buttons[choice % buttons.length];
      if (!target?.isConnected) return null;
      target.scrollIntoView({ block: "center" });
      target.focus();
      const { x, y, width, height } = target.getBoundingClientRect();
      return { x: x + width / 2, y: y + height / 2, isInert: Boolean(target.ariaDisabled) };
    }, choice);
  const changes = [
    people.pay,
    people.pay,
    people.payBriefly,
    people.download,
    people.denyOne,
    () => page.evaluate(toggleBar),
    () => page.mouse.move(5, 300),
  ];

  // On a slow machine few clicks come early, so this goes on until each hand has made some that do.
  const hasEarlyClicks = async () => {
    const early = (await page.evaluate("clicks")).filter(({ age }) => age >= 0 && age < STILL_MS);
    return Object.keys(hands).every((hand) => early.some(({ by }) => by === hand));
  };
  await people.payBriefly();
  for (let step = 0; step < steps || !(await hasEarlyClicks()); step++) {
    assert.ok(step < MAX_STEPS, "some hand never clicked early");
    const hand = Object.values(hands)[step % 3];
    const [choice, isLate] = [random.below(1000), step < steps && random.below(4) === 0];
    await (step < steps ? random.pick(changes)() : page.evaluate(toggleBar));
    const point = await aim(page.locator(DECIDING), choice);
    await sleep(isLate ? 500 + random.below(500) : random.below(150));
    if (point) await hand(point);
    else await people.pay();
  }
  await until("an approval has expired", async () => {
    const { items } = await visit.api(operator, "GET", `approvals?session=${args.hasty}`);
    if (items.length && !items.some(({ state }) => /pending|expired/.test(state))) {
      await people.payBriefly();
    }
    return items.some(({ state }) => state === "expired");
  });

  // Each hand works when it is meant.
  const refs = [await people.download(), await people.pay(), await people.pay()];
  for (const [index, hand] of Object.values(hands).entries()) {
    await until(`card ${refs[index]} is decided`, async () => {
      const point = await aim(cardOf(refs[index]).locator(DECIDING));
      if (point && !point.isInert) await hand(point);
      return (await page.evaluate("clicks")).some(({ ref, sent }) => +ref === refs[index] && sent);
    });
  }
  return { clicks: await page.evaluate("clicks"), meant: refs.map(String) };
}
