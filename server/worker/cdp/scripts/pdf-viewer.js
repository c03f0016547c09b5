// Lists the text in view in Chromium's PDF viewer. The viewer gives a script the file and the place
// of each page, but no text without selecting it, so the text is read from the file.

import { area, centre, holds, intersect, listed, mapRect, overlap } from "./geometry.js";
import { rectOf, rounded } from "./geometry.js";
import { PdfFile } from "./pdf-file.js";
import { linesOf } from "./pdf-page.js";
import { fromBytes } from "./pdf-syntax.js";
import { tidy } from "./text.js";

const FILE_MAX = 64 << 20;
const BLOCK_MAX = 16000000;
const LETTER_PAGE = [0, 0, 612, 792];

async function readFile(controller) {
  let [text, size] = ["", 0];
  do {
    const wanted = Math.min(size - text.length, BLOCK_MAX);
    const block = await controller.getSaveDataBlock("ORIGINAL", text.length, wanted);
    size ||= block.totalFileSize;
    if (size > FILE_MAX || !block.dataToSave.byteLength)
      throw new RangeError("The PDF is too long.");
    text += fromBytes(new Uint8Array(block.dataToSave));
  } while (text.length < size);
  return PdfFile.open(text);
}

/** From a page's own space, in which y goes up, to where the viewer has drawn it. */
function pageMatrix(file, page, drawn, turns) {
  const rectFrom = ([left, top, right, bottom]) =>
    mapRect(new DOMMatrix(), { left, top, right, bottom });
  const media = rectFrom(page.MediaBox ? file.list(page.MediaBox) : LETTER_PAGE);
  const shown = page.CropBox ? intersect(media, rectFrom(file.list(page.CropBox))) : media;
  const turned = new DOMMatrix().rotate((file.get(page.Rotate) ?? 0) + 90 * turns).flipY();
  const { left, top, right, bottom } = mapRect(turned, shown);
  return new DOMMatrix()
    .translate(drawn.left, drawn.top)
    .scale((drawn.right - drawn.left) / (right - left), (drawn.bottom - drawn.top) / (bottom - top))
    .translate(-left, -top)
    .multiply(turned);
}

/** @this {any} The plugin's element. */
export async function main({ view, max_items: maxItems }) {
  const viewer = this.getRootNode().host;
  const { viewport } = viewer;
  if (viewer.loadState_ === "loading") return JSON.stringify({ loading: true });
  if (viewer.loadState_ !== "success") return JSON.stringify({ truncated: true });
  const file = await (viewer.deskboxFile ??= readFile(viewer.pluginController_));

  const { left, top } = this.getBoundingClientRect();
  const toScreen = new DOMMatrix(view.matrix).translate(left, top);
  const report = { items: new Array(), truncated: false };
  for (const [index, page] of file.pages.entries()) {
    const { x, y, width, height } = viewport.getPageScreenRect(index);
    const drawn = rectOf(x, y, width, height);
    if (!overlap(mapRect(toScreen, drawn), view.clip)) continue;
    const clip = intersect(mapRect(toScreen, drawn), view.clip);
    const matrix = toScreen.multiply(
      pageMatrix(file, page, drawn, viewport.getClockwiseRotations()),
    );
    const lines = await (page.lines ??= linesOf(file, page).catch(() => null));
    report.truncated ||= !lines;
    for (const line of lines ?? []) {
      const rect = rounded(intersect(mapRect(matrix, line.rect), clip));
      const covered = view.covers.some((cover) => cover.paints && holds(cover.rect, centre(rect)));
      if (!area(rect) || covered || report.items.length > maxItems) continue;
      const name = tidy(line.text.replace(/[\ufb00-\ufb06]/g, (pair) => pair.normalize("NFKC")));
      if (name) report.items.push({ role: "text", name, rect: listed(rect) });
    }
  }
  return JSON.stringify(report);
}
