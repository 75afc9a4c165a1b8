// Line icons on a 16 by 16 grid. Each standing has its own shape, so none relies on colour.

import { svg } from "./dom.js";

const RING = "M8 1.5a6.5 6.5 0 1 0 0 13a6.5 6.5 0 1 0 0-13z";

const PATHS = {
  failed: "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM5.8 5.8l4.4 4.4m0-4.4l-4.4 4.4",
  blocked: `${RING}M3.5 12.5l9-9`,
  waiting: "M3.5 1.8h9m-9 12.4h9M4.8 1.8v2.7L11.2 11.5v2.7M11.2 1.8v2.7L4.8 11.5v2.7",
  warning: "M8 1.8l6.6 12H1.4zM8 6.5v3m0 2.1v.1",
  paused: "M5.5 3v10m5-10v10",
  moving: "M3 3.5L7.5 8L3 12.5m5.5-9L13 8l-4.5 4.5",
  check: "M2.8 8.5l3.5 3.5l7-8",
  idle: RING,
  cross: "M3.5 3.5l9 9m0-9l-9 9",
  diamond: "M8 2l6 6l-6 6l-6-6z",
  dot: "M8 5.8a2.2 2.2 0 1 0 0 4.4a2.2 2.2 0 1 0 0-4.4zM7.2 8h1.6M8 7.2v1.6",
  info: `${RING}M8 7.5v3.7M8 5v.1`,
  flag: "M3.5 14.5v-12h9.5l-2.3 3.3l2.3 3.3h-9.5",
  clock: `${RING}M8 4.5V8l2.3 1.5`,
  rewind: "M2 2.5V6h3.5M2.3 6a6 6 0 1 1 0 4",
  left: "M10 3L5 8l5 5",
  right: "M6 3l5 5l-5 5",
  search: "M7 2a5 5 0 1 0 0 10a5 5 0 1 0 0-10zm3.7 8.7l3.5 3.5",
  copy: "M5.5 5.5h8.5v8.5h-8.5zM2 10.5V2h8.5",
  lock: "M3 7h10v7.5h-10zm2-0.2v-2.3a3 3 0 0 1 6 0v2.3M8 10v1.5",
  moon: "M14 9.7A6.3 6.3 0 1 1 6.3 2a5.6 5.6 0 0 0 7.7 7.7z",
  steps: "M1.5 13.5h4.3v-4h4.4v-4h4.3v-3",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  return svg(
    "svg",
    { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" },
    svg("path", { d: PATHS[name] }),
  );
}
