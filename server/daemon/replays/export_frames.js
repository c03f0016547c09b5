// Decodes the frames of an exported replay. docs/replay-format.md describes a frame's tiles.

/** @typedef {{index: number, shift: number, rows: number, coding: number}} Tile */

const TILE = 32;
const FLAT = 0;
const SMOOTH = 1;

/** @param {string} base64 */
async function inflate(base64) {
  const packed = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @param {Uint8Array} bytes */
function readTiles(bytes) {
  const view = new DataView(bytes.buffer);
  let index = -1;
  return Array.from({ length: view.getUint16(0) }, (_, i) => {
    const at = 2 + 9 * i;
    index += 1 + view.getUint16(at);
    const shift = view.getInt16(at + 2);
    return { index, shift, rows: view.getUint32(at + 4), coding: view.getUint8(at + 8) };
  });
}

/** The screen as of one frame. */
export class Mirror {
  image = new ImageData(1, 1);
  shown = -1;

  /** @param {HTMLElement[]} frames the script elements that hold them */
  constructor(frames) {
    this.frames = frames;
  }

  /** @param {number} wanted */
  async seek(wanted) {
    let next = wanted;
    while (next > 0 && next !== this.shown + 1 && !this.frames[next].dataset.width) next--;
    for (; wanted !== this.shown && next <= wanted; next++) {
      const { dataset, textContent } = this.frames[next];
      const bytes = await inflate(textContent ?? "");
      if (dataset.width) {
        this.image = new ImageData(Number(dataset.width), Number(dataset.height));
        this.image.data.fill(255);
      }
      this.apply(bytes);
      this.shown = next;
    }
  }

  /**
   * A tile's width, and where its spelt-out and its copied rows start in the image.
   * @param {Tile} tile
   */
  locate(tile) {
    const { width, height } = this.image;
    const columns = Math.ceil(width / TILE);
    const x = (tile.index % columns) * TILE;
    const y = Math.floor(tile.index / columns) * TILE;
    /** @type {number[]} */
    const spelt = [];
    /** @type {number[]} */
    const copied = [];
    for (let row = 0; row < Math.min(TILE, height - y); row++) {
      ((tile.rows >>> row) & 1 ? spelt : copied).push(((y + row) * width + x) * 4);
    }
    return { width: Math.min(TILE, width - x), spelt, copied };
  }

  /** @param {Uint8Array} bytes */
  apply(bytes) {
    const tiles = readTiles(bytes);
    const pixels = new Uint8Array(this.image.data.buffer);
    const shifted = tiles.filter((tile) => tile.shift);
    const before = shifted.length ? pixels.slice() : pixels;
    for (const tile of shifted) {
      const { width, copied } = this.locate(tile);
      for (const start of copied) {
        const source = start + tile.shift * this.image.width * 4;
        pixels.set(before.subarray(source, source + width * 4), start);
      }
    }

    let at = 2 + 9 * tiles.length;
    for (const tile of tiles.filter(({ coding }) => coding === FLAT)) {
      const { width, spelt } = this.locate(tile);
      for (let x = 0; x < width * 4; x += 4) {
        for (const start of spelt) {
          for (let colour = 0; colour < 3; colour++) pixels[start + x + colour] = bytes[at++];
        }
      }
    }
    for (const tile of tiles.filter(({ coding }) => coding === SMOOTH)) {
      const { width, spelt } = this.locate(tile);
      spelt.forEach((start, row) => {
        const step = [0, 0, 0];
        for (let x = 0; x < width * 4; x += 4, at += 3) {
          for (let colour = 0; colour < 3; colour++) {
            step[colour] += bytes[at + 1] + (colour === 1 ? 0 : bytes[at + colour]);
            const above = row ? pixels[spelt[row - 1] + x + colour] : 0;
            pixels[start + x + colour] = step[colour] + above;
          }
        }
      });
    }
  }
}
