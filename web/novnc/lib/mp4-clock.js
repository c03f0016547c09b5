// How much of a fragmented MP4 has come, in the video's own time. The server sends a video while it
// makes it, so there is no length to measure progress against.

const HEAD_BYTES = 8;
/** The boxes on the way to `mdhd`, which has the time scale, and to each fragment's `tfdt`. */
const CONTAINERS = ["moov", "trak", "mdia", "moof", "traf"];
/** As much of a box as is ever read. */
const READ_BYTES = 32;

export class Mp4Clock {
  /** Where the latest fragment begins. */
  ms = 0;

  #scale = 0;
  #held = new Uint8Array();
  #toSkip = 0;

  /** @param {Uint8Array} piece the next bytes of the file */
  push(piece) {
    const bytes = new Uint8Array(this.#held.length + piece.length);
    bytes.set(this.#held);
    bytes.set(piece, this.#held.length);
    let at = this.#toSkip;
    while (at + READ_BYTES <= bytes.length) at += this.#readBox(bytes.subarray(at));
    this.#held = bytes.slice(at);
    this.#toSkip = Math.max(0, at - bytes.length);
  }

  /**
   * @param {Uint8Array} bytes
   * @returns {number} how far on the next box begins
   */
  #readBox(bytes) {
    const view = new DataView(bytes.buffer, bytes.byteOffset, READ_BYTES);
    const [size, type] = [view.getUint32(0), String.fromCharCode(...bytes.subarray(4, 8))];
    const isWide = view.getUint8(HEAD_BYTES) === 1;
    if (type === "mdhd") this.#scale = view.getUint32(isWide ? 28 : 20);
    if (type === "tfdt" && this.#scale) {
      const ticks = isWide ? Number(view.getBigUint64(12)) : view.getUint32(12);
      this.ms = (ticks / this.#scale) * 1000;
    }
    if (CONTAINERS.includes(type)) return HEAD_BYTES;
    // Smaller sizes mean "to the end" and "over 4 GiB".
    return size < HEAD_BYTES ? Infinity : size;
  }
}
