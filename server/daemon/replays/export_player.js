// The player of an exported replay. Its data is in the page's script elements, in the order of the
// replay file; docs/replay-format.md describes a frame's tiles.

/** @typedef {{at: number, element: HTMLElement}} Frame */
/** @typedef {{index: number, shift: number, rows: number, coding: number}} Tile */
/**
 * @typedef {object} Step
 * @property {any} event
 * @property {number} frame The frame that was on the screen, or -1.
 * @property {HTMLButtonElement} button
 */

const TILE = 32;
const FLAT = 0;
const SMOOTH = 1;
const IDLE_MS = 2000;
const CLICK_SHOWN_MS = 1000;

/** @type {(id: string) => any} */
const byId = (id) => document.getElementById(id);
/** @type {(element: Element | null) => any} */
const parse = (element) => JSON.parse(element?.textContent ?? "null");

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
class Mirror {
  image = new ImageData(1, 1);
  shown = -1;

  /** @param {Frame[]} frames */
  constructor(frames) {
    this.frames = frames;
  }

  /** @param {number} wanted */
  async seek(wanted) {
    let next = wanted;
    while (next > 0 && next !== this.shown + 1 && !this.frames[next].element.dataset.width) next--;
    for (; wanted !== this.shown && next <= wanted; next++) {
      const { dataset, textContent } = this.frames[next].element;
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

/** @param {number} ms */
function clockText(ms) {
  const seconds = (Math.floor(ms / 100) % 600) / 10;
  return `${Math.floor(ms / 60000)}:${seconds.toFixed(1).padStart(4, "0")}`;
}

/** @param {any} event */
function summarise({ at_ms: at, type, data, erased }) {
  const name = type === "call" ? data.method : type;
  const detail = erased ? "(erased)" : JSON.stringify(type === "call" ? data.params : data);
  return `${clockText(at)}\u2003${name ?? type}\u2003${(detail ?? "").slice(0, 200)}`;
}

/** @type {Frame[]} */
const frames = [];
/** @type {Step[]} */
const steps = [];
const mirror = new Mirror(frames);
const replay = parse(document.querySelector("script.replay"));
const position = { at: 0, frame: -1, step: -1 };
let playing = false;
let drawing = false;

function load() {
  for (const element of document.querySelectorAll("script.frame, script.event")) {
    if (element instanceof HTMLElement && element.className === "frame") {
      frames.push({ at: Number(element.dataset.at), element });
      continue;
    }
    const event = parse(element);
    const button = document.createElement("button");
    const number = steps.push({ event, frame: frames.length - 1, button }) - 1;
    button.textContent = summarise(event);
    button.onclick = () => goToStep(number);
    byId("events").appendChild(document.createElement("li")).append(button);
  }
}

/** @param {CanvasRenderingContext2D} context */
function drawClick(context) {
  for (let i = position.step; i >= 0 && position.at - steps[i].event.at_ms < CLICK_SHOWN_MS; i--) {
    const { method, params } = steps[i].event.data;
    if (steps[i].event.type !== "call" || method !== "click") continue;
    context.strokeStyle = "#e5322d";
    context.lineWidth = 4;
    context.beginPath();
    context.arc(params?.x, params?.y, 16, 0, 2 * Math.PI);
    context.stroke();
    return;
  }
}

async function draw() {
  if (drawing) return;
  drawing = true;
  while (position.frame >= 0 && mirror.shown !== position.frame) await mirror.seek(position.frame);
  const canvas = byId("screen");
  canvas.width = mirror.image.width;
  canvas.height = mirror.image.height;
  if (position.frame >= 0) canvas.getContext("2d").putImageData(mirror.image, 0, 0);
  drawClick(canvas.getContext("2d"));
  canvas.dataset.frame = position.frame;
  drawing = false;
}

/** @param {typeof position} wanted */
function goTo(wanted) {
  if (wanted.step !== position.step) {
    const step = steps[wanted.step];
    steps[position.step]?.button.removeAttribute("aria-current");
    step?.button.setAttribute("aria-current", "true");
    step?.button.scrollIntoView({ block: "nearest" });
    byId("detail").textContent = step ? JSON.stringify(step.event, null, 2) : "";
  }
  Object.assign(position, wanted);
  byId("scrubber").value = position.at;
  byId("clock").value = `${clockText(position.at)} / ${clockText(replay.duration_ms)}`;
  draw();
}

/** @param {number} at */
function goToTime(at) {
  const frame = frames.findLastIndex((candidate) => candidate.at <= at);
  const step = steps.findLastIndex(({ event }) => event.at_ms <= at);
  goTo({ at, frame: Math.max(frame, frames.length ? 0 : -1), step });
}

/** @param {number} step */
function goToStep(step) {
  if (!steps[step]) return;
  setPlaying(false);
  const { event, frame } = steps[step];
  history.replaceState(null, "", `#seq=${event.seq}`);
  goTo({ at: Math.min(event.at_ms, replay.duration_ms), frame, step });
}

/** @param {number} direction */
function stepToAction(direction) {
  let step = position.step + direction;
  while (steps[step] && steps[step].event.type !== "call") step += direction;
  goToStep(step);
}

/** @param {boolean} wanted */
function setPlaying(wanted) {
  playing = wanted;
  byId("play").textContent = playing ? "Pause" : "Play";
}

async function play() {
  if (position.at >= replay.duration_ms) goToTime(0);
  setPlaying(true);
  for (let last = performance.now(); playing; ) {
    const now = await new Promise(requestAnimationFrame);
    if (!playing) return;
    let at = position.at + Math.max(now - last, 0) * byId("speed").value;
    last = now;
    const coming = Math.min(steps[position.step + 1]?.event.at_ms ?? Infinity, replay.duration_ms);
    const isIdle = at - (steps[position.step]?.event.at_ms ?? 0) > IDLE_MS;
    if (byId("skip").checked && isIdle) at = Math.max(at, coming - IDLE_MS / 4);
    goToTime(Math.min(at, replay.duration_ms));
    if (at >= replay.duration_ms) setPlaying(false);
  }
}

function filterEvents() {
  const wanted = byId("filter").value.toLowerCase();
  for (const { event, button } of steps) {
    const row = /** @type {HTMLElement} */ (button.parentElement);
    row.hidden = !JSON.stringify(event).toLowerCase().includes(wanted);
  }
}

load();
const { verdict } = parse(document.querySelector("script.verification"));
document.title = byId("title").textContent = `Replay ${replay.id}`;
byId("about").textContent = [replay.subject, replay.started_at, replay.isolation]
  .filter(Boolean)
  .concat(`${verdict} when exported; this page is a copy, and only the replay file is signed`)
  .join(" · ");
byId("scrubber").max = replay.duration_ms;
byId("scrubber").oninput = () => goToTime(Number(byId("scrubber").value));
byId("play").onclick = () => (playing ? setPlaying(false) : play());
byId("previous").onclick = () => stepToAction(-1);
byId("next").onclick = () => stepToAction(1);
byId("filter").oninput = filterEvents;
goToTime(0);
goToStep(steps.findIndex(({ event }) => location.hash === `#seq=${event.seq}`));
