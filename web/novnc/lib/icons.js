// Line icons on a 24 by 24 grid, one path each. They are decoration: text always says the same.

import { svg } from "./dom.js";

const RING = "M3 12a9 9 0 1 0 18 0a9 9 0 1 0-18 0";

const PATHS = {
  alert: "M12 4 21.5 20h-19zM12 10v4.5M12 17.2v.1",
  bell: "M5 17h14l-1.5-3v-4a5.5 5.5 0 0 0-11 0v4zM10 20.5h4",
  blocked: `${RING}M5.7 5.7l12.6 12.6`,
  bot: "M5 8h14v11H5zM12 8V4M9.5 12.5v2M14.5 12.5v2M2 12v3M22 12v3",
  camera: "M3 7h4.5L9 4.5h6L16.5 7H21v12H3zM9 12.5a3 3 0 1 0 6 0a3 3 0 1 0-6 0",
  check: "M5 12.5l4.5 4.5L19 7.5",
  clipboard: "M9 3h6v4H9zM9 5H5v16h14V5h-4",
  clock: `${RING}M12 7v5l3.5 2`,
  close: "M6 6l12 12M18 6 6 18",
  code: "M8.5 7l-5 5 5 5M15.5 7l5 5-5 5",
  disk: "M3 13l3-8h12l3 8v6H3zM3 13h18M7 16h.1M11 16h.1",
  down: "M12 5v14M6 13l6 6 6-6",
  download: "M12 4v11M7.5 10.5 12 15l4.5-4.5M5 20h14",
  expand: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  eye: "M2 12c5-9 15-9 20 0-5 9-15 9-20 0zM9.5 12a2.5 2.5 0 1 0 5 0a2.5 2.5 0 1 0-5 0",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  fork: "M12 21v-8L6 7V3M12 13l6-6V3M3.5 5.5 6 3l2.5 2.5M15.5 5.5 18 3l2.5 2.5",
  globe: `${RING}M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18`,
  grid: "M4 4h6.5v6.5H4zM13.5 4H20v6.5h-6.5zM4 13.5h6.5V20H4zM13.5 13.5H20V20h-6.5z",
  help: `${RING}M9.5 9.5a2.5 2.5 0 1 1 3.7 2.2c-.8.5-1.2 1-1.2 1.8M12 16.7v.1`,
  history: "M3.5 12a8.5 8.5 0 1 0 2.7-6.2L3.5 8.5M3.5 4v4.5H8M12 8v4.5l3 1.5",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 2.5h5L16 13h5",
  keyboard: "M2.5 6h19v12h-19zM7 10h.1M12 10h.1M17 10h.1M8 14.5h8",
  layers: "M12 4l9 5-9 5-9-5zM3 14.5l9 5 9-5",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
  link: "M9.5 14.5l5-5M11 6.5l1.5-1.5a4.6 4.6 0 0 1 6.5 6.5L17.5 13M13 17.5 11.5 19A4.6 4.6 0 0 1 5 12.5L6.5 11",
  lock: "M5.5 11h13v9h-13zM8.5 11V7.5a3.5 3.5 0 0 1 7 0V11",
  monitor: "M3 4.5h18v12H3zM8.5 20.5h7M12 16.5v4",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4a8.5 8.5 0 1 0 10.5 10.5z",
  next: "M6 6l9 6-9 6zM18.5 6v12",
  pause: "M8.5 5.5v13M15.5 5.5v13",
  person: "M8.5 8a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0M5 20c0-7.5 14-7.5 14 0",
  play: "M8 5l11 7-11 7z",
  plus: "M12 5v14M5 12h14",
  pointer: "M5 3.5l14.5 8-6.5 1.8-3 6.7z",
  power: "M12 3v8M7.5 6a8 8 0 1 0 9 0",
  previous: "M18 6l-9 6 9 6zM5.5 6v12",
  reset: "M9 4 4 9l5 5M4 9h10.5a5.5 5.5 0 0 1 0 11H8",
  search: "M4 10.5a6.5 6.5 0 1 0 13 0a6.5 6.5 0 1 0-13 0M15.5 15.5l5 5",
  shield: "M12 3l7.5 3v6c0 4.5-3.5 7.5-7.5 9-4-1.5-7.5-4.5-7.5-9V6zM9 12l2.2 2.2L15 10",
  terminal: "M5 7l5 5-5 5M13 17.5h6",
  theme: `${RING}M12 3v18M12 8.5l4-4M12 13.5 19 6.5M12 18.5l9-9`,
  trash: "M4 7h16M9.5 7V4h5v3M6 7l1 13h10l1-13M10 11v5M14 11v5",
  up: "M12 19V5M6 11l6-6 6 6",
  upload: "M12 15V4M7.5 8.5 12 4l4.5 4.5M5 20h14",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}
