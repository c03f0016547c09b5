// Pressing a button that is inert until it has been still for a while, as a person would.

const ATTEMPTS = 20;

/**
 * Clicks a guarded button, exactly once as far as the page can tell. A plain `click()` waits for it
 * too, but is lost if the page moves or scrolls between that wait and the click.
 */
export async function press(locator) {
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    const heard = await locator.evaluateHandle((button) => {
      const state = { clicked: false };
      button.addEventListener("click", () => (state.clicked = true), { once: true });
      return state;
    });
    await locator.click();
    if (await heard.evaluate(({ clicked }) => clicked)) return;
  }
  throw new Error(`${locator} refused ${ATTEMPTS} clicks`);
}
