// Keeps the console open, for bench/history.py, until stdin ends. Arguments: URL TOKEN.

const { chromium } = require("../tests/node_modules/playwright-core");

async function main(url, token) {
  const browser = await chromium.launch({ executablePath: "/usr/bin/chromium" });
  const page = await browser.newPage();
  await page.goto(`${url}/console/#token=${token}`);
  await page.getByText("Agent in control").first().waitFor();
  console.log("open");
  process.stdin.on("end", () => browser.close()).resume();
}

main(process.argv[2], process.argv[3]);
