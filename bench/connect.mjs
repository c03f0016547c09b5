// For connect.py: connects to each address on its input with one library, and prints how many
// milliseconds passed until a script had run in the first page.
import { createRequire } from "node:module";
import readline from "node:readline";

const library = createRequire(new URL("../tests/", import.meta.url))(process.argv[2]);

/** @param {string} address */
async function firstPage(address) {
  if (library.chromium) {
    const browser = await library.chromium.connectOverCDP(address);
    return { browser, page: browser.contexts()[0].pages()[0] };
  }
  const browser = await library.connect({ browserWSEndpoint: address, defaultViewport: null });
  return { browser, page: (await browser.pages())[0] };
}

async function main() {
  for await (const address of readline.createInterface({ input: process.stdin })) {
    const start = performance.now();
    const { browser, page } = await firstPage(address);
    if ((await page.evaluate("1 + 1")) !== 2) throw new Error("the page did not answer");
    const elapsed = performance.now() - start;
    await browser.close();
    console.log(elapsed);
  }
}

main();
