// Steps that the flows about a session's page share.

import { press } from "./press.js";
import { button } from "./visit.js";

export async function takeOver(page) {
  await press(button(page, "Take over"));
  await page.locator(".stage.interactive").waitFor();
}

/**
 * Presses a button, and then whichever takes its place, in the frame that first draws it. The page
 * does the second tap itself, so that a busy machine cannot make it a late one.
 * @returns {Promise<boolean>} whether the second button acted
 */
export async function doubleTap(locator, successor) {
  const second = await locator.evaluateHandle((first, name) => {
    const bar = first.parentElement;
    const acted = new Promise((resolve) => {
      new MutationObserver((_changes, observer) => {
        const next = [...bar.querySelectorAll("button")].find(
          (each) => (each.ariaLabel ?? each.textContent) === name,
        );
        if (!next) return;
        observer.disconnect();
        requestAnimationFrame(() => {
          let heard = false;
          next.addEventListener("click", () => (heard = true), { once: true });
          next.click();
          resolve(heard);
        });
      }).observe(bar, { childList: true });
    });
    return { acted };
  }, successor);
  await press(locator);
  return second.evaluate(({ acted }) => acted);
}

export const sessionOf = (page) => new URLSearchParams(page.url().split("#")[1]).get("session");

/** Presses a dialog's button, and waits for the dialog to close. */
export async function submit(page, name) {
  await button(page.getByRole("dialog"), name).click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
}

/** Holds back the answers to a POST, which the server does carry out, until `release` is called. */
export async function holdAnswer(page, pattern) {
  let release = () => {};
  const released = new Promise((resolve) => (release = () => resolve(null)));
  let onMade;
  const made = new Promise((resolve) => (onMade = resolve));
  await page.route(pattern, async (route) => {
    if (route.request().method() !== "POST") return route.fallback();
    const response = await route.fetch({ timeout: 300_000 });
    onMade(await response.json());
    await released;
    await route.fulfill({ response });
  });
  return { made, release };
}

/** Loses the next answer to a POST, which the server does carry out. */
export async function loseAnswer(page, pattern) {
  let isLost = false;
  await page.route(pattern, async (route) => {
    if (isLost || route.request().method() !== "POST") return route.fallback();
    isLost = true;
    await route.fetch({ timeout: 300_000 });
    await route.abort();
  });
}
