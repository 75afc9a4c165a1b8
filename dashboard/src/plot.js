// Traffic and each metric over time, as panels on one axis, with a cursor at the replayed frame.

import { fill, h, svg } from "./dom.js";
import { bounds } from "./format.js";
import { showsNewest } from "./moment.js";
import { axisLabels, marker, metricPanel, trafficPanel } from "./plot-panels.js";
import { timeAxis } from "./time-axis.js";
import { recordedTraffic } from "./traffic.js";

/** How often a running release's axis grows to the present. */
const GROW_MS = 5000;

/** @param {(seq: number) => void} onSeek */
export function plot(onSeek) {
  /** @type {View | null} */
  let view = null;
  /** @type {number | null} */
  let replayed = null;
  /** @type {number[]} The x of each frame up to the release's end. */
  let xs = [];
  /** @type {HTMLElement[]} */
  let cursors = [];
  let width = 0;

  const panels = h("div", { id: "plot" });
  const element = h(
    "section",
    { class: "panel plot" },
    h("div", { class: "panel-head" }, h("h2", {}, "Traffic and checks over time"), legend()),
    panels,
  );

  const isRunning = () => !!view?.summary && showsNewest(view) && view.release?.endedAt === null;

  function draw() {
    const frames = view ? framesOfRelease(view) : [];
    element.hidden = frames.length === 0;
    width = panels.clientWidth;
    if (!view || width === 0) return;
    const traffic = recordedTraffic(view.steps, frames);
    const rem = parseFloat(getComputedStyle(document.documentElement).fontSize);
    const times = frames.map((frame) => Date.parse(frame.time));
    const axis = timeAxis(
      isRunning() ? [...times, Date.now()] : times,
      3.4 * rem,
      width - 0.5 * rem,
    );
    const canvas = { axis, frames, width, rem };
    xs = axis.xs.slice(0, frames.length);
    cursors = [];

    /**
     * @param {string} name
     * @param {string} note
     * @param {SVGElement} drawing
     */
    function panel(name, note, drawing) {
      const cursor = h("div", { class: "cursor" });
      cursors.push(cursor);
      return h(
        "figure",
        {},
        h(
          "figcaption",
          { class: "clip" },
          h("b", {}, name),
          " ",
          h("span", { class: "muted" }, note),
        ),
        h("div", { class: "plot-area" }, drawing, cursor),
      );
    }

    const hasEstimates = traffic.some(({ basis }) => basis === "pods");
    const trafficNote = hasEstimates ? " · dashed: follows the pods, estimated" : "";
    fill(panels, [
      panel("Traffic", `to the new version${trafficNote}`, trafficPanel(canvas, traffic)),
      ...metricsOf(frames).map(([name, samples]) =>
        panel(
          name,
          bounds(samples[samples.length - 1].reading),
          metricPanel(canvas, name, samples),
        ),
      ),
      axisLabels(canvas),
    ]);
    placeCursors();
  }

  function placeCursors() {
    for (const cursor of cursors) {
      cursor.hidden = replayed === null;
      if (replayed !== null) cursor.style.left = `${xs[replayed] ?? xs.at(-1)}px`;
    }
  }

  panels.addEventListener("click", (event) => {
    const x = event.clientX - panels.getBoundingClientRect().left;
    const nearest = xs.reduce(
      (best, at, index) => (Math.abs(at - x) <= Math.abs(xs[best] - x) ? index : best),
      0,
    );
    if (view?.frames[nearest]) onSeek(view.frames[nearest].seq);
  });
  // Drawing changes the height, which must not happen within the observer's own call.
  const resizes = new ResizeObserver(
    () => panels.clientWidth !== width && requestAnimationFrame(draw),
  );
  resizes.observe(panels);
  const growth = setInterval(
    () => isRunning() && replayed === null && !document.hidden && draw(),
    GROW_MS,
  );

  return {
    element,

    /** @param {View} next */
    show(next) {
      view = next;
      draw();
    },

    /** @param {number | null} index */
    mark(index) {
      replayed = index;
      placeCursors();
    },

    close() {
      resizes.disconnect();
      clearInterval(growth);
    },
  };
}

/**
 * Without what came after its end, which may be days later.
 * @param {View} view
 */
function framesOfRelease({ release, frames }) {
  if (!release) return [];
  const end = release.endedAt ? Date.parse(release.endedAt) : Infinity;
  return frames.slice(0, frames.findLastIndex(({ time }) => Date.parse(time) <= end) + 1);
}

/**
 * The readings of each check, except hooks, which have neither values nor limits.
 * @param {Frame[]} frames
 */
function metricsOf(frames) {
  /** @type {Map<string, import("./plot-panels.js").Sample[]>} */
  const checks = new Map();
  frames.forEach((frame, index) => {
    for (const reading of frame.readings) {
      if (!checks.has(reading.name)) checks.set(reading.name, []);
      checks.get(reading.name)?.push({ index, reading });
    }
  });
  return [...checks].filter(([, samples]) =>
    samples.some(({ reading }) => (reading.value ?? reading.min ?? reading.max) !== null),
  );
}

function legend() {
  /**
   * @param {string} label
   * @param {SVGElement} shape
   */
  const item = (label, shape) =>
    h("li", {}, svg("svg", { viewBox: "-8 -8 16 16", "aria-hidden": "true" }, shape), label);
  return h(
    "ul",
    { class: "legend muted" },
    item("Pass", marker("Pass", 0, 0)),
    item("Fail", marker("Fail", 0, 0)),
    item("No data", marker("NoData", 0, 0)),
    item("Limit", svg("path", { class: "limit", d: "M-8 0H8" })),
  );
}
