// The SVG of the plot's panels, drawn in pixels so that text and markers keep their size.

import { svg } from "./dom.js";
import { day, duration, number, timeOfDay } from "./format.js";
import { verdictLook } from "./standing.js";
import { extras, percentText } from "./traffic.js";

/** @typedef {{ axis: import("./time-axis.js").TimeAxis, frames: Frame[], width: number, rem: number }} Canvas */
/** @typedef {{ index: number, reading: Reading }} Sample The index is its frame's. */

/** With more readings than this, markers that would cover one another are left out. */
const MOST_MARKERS = 120;
const MARKER_SPACING = 12;
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });

/**
 * @param {Canvas} canvas
 * @param {Traffic[]} traffic After each frame.
 */
export function trafficPanel(canvas, traffic) {
  const { axis, rem } = canvas;
  const [top, bottom] = [1.4 * rem, 7 * rem];
  // Below the scale, where they cannot be read as a share.
  const bands = extraBands(canvas, traffic, bottom + 0.35 * rem);
  const height = bottom + (bands.length > 0 ? 1.75 : 0.5) * rem;
  /** @param {number} weight */
  const y = (weight) => bottom - (weight / 100) * (bottom - top);
  const estimates = traffic.map(({ basis }) => basis === "pods");
  const shares = traffic.flatMap(({ percent }, index) => {
    if (percent === null) return [];
    const before = traffic[index - 1]?.percent ?? percent;
    const [from, to] = [axis.xs[index], axis.xs[index + 1] ?? axis.right];
    return { index, from, to, before, percent };
  });
  // One path for each unbroken run of measured or of estimated shares.
  /** @type {{ isEstimate: boolean, from: number, line: string }[]} */
  const runs = [];
  shares.forEach(({ index, from, to, before, percent }, at) => {
    const isEstimate = estimates[index];
    if (shares[at - 1]?.index !== index - 1 || isEstimate !== estimates[index - 1])
      runs.push({ isEstimate, from, line: `M${from} ${y(before)}` });
    runs[runs.length - 1].line += `V${y(percent)}H${to}`;
  });
  const spoken = traffic.map((one) => [percentText(one), ...extras(one)].join(" and "));

  return drawing(
    canvas,
    height,
    `Traffic to the new version: ${changes(spoken)
      .map(({ value }) => value)
      .join(", then ")}`,
    [
      ...[0, 50, 100].flatMap((weight) => [
        svg("path", { class: "grid", d: `M${axis.left} ${y(weight)}H${axis.right}` }),
        valueLabel(canvas, y(weight), `${weight}%`),
      ]),
      ...runs.map(({ isEstimate, from, line }) =>
        svg(
          "g",
          { class: isEstimate && "estimate" },
          svg("path", { class: "traffic-area", d: `${line}V${bottom}H${from}z` }),
          svg("path", { class: "traffic-line", d: line }),
        ),
      ),
      ...bands,
      ...stepLabels(canvas),
      ...axis.folds.map(({ from, to, wait }) =>
        svg(
          "text",
          { x: (from + to) / 2, y: y(75), dy: "0.35em", "text-anchor": "middle" },
          `⋯ ${duration(wait, 1)} ⋯`,
        ),
      ),
    ],
  );
}

/**
 * @param {Canvas} canvas
 * @param {string} name
 * @param {Sample[]} samples
 */
export function metricPanel(canvas, name, samples) {
  const { axis, frames, rem } = canvas;
  const height = 4.75 * rem;
  const known = samples
    .flatMap(({ reading }) => [reading.value, reading.min, reading.max])
    .filter((value) => value !== null);
  const low = known.reduce((a, b) => Math.min(a, b));
  const high = known.reduce((a, b) => Math.max(a, b));
  /** @param {number} value */
  const y = (value) => height * (high === low ? 0.5 : 0.8 - (0.62 * (value - low)) / (high - low));

  // A missing value breaks the line.
  const line = samples.map(({ index, reading: { value } }, at) => {
    if (value === null) return "";
    return `${at === 0 || samples[at - 1].reading.value === null ? "M" : "L"}${axis.xs[index]} ${y(value)}`;
  });

  const points = samples.map(({ index, reading }) => ({
    reading,
    time: frames[index].time,
    x: axis.xs[index],
    y: reading.value === null ? height - 7 : y(reading.value),
  }));
  const markers = uncrowded(points).map(({ reading, time, x, y }) => {
    const shape = marker(reading.verdict, x, y);
    const value = reading.value === null ? "" : `, ${number(reading.value)}`;
    shape.classList.add("reading");
    shape.append(
      svg("title", {}, `${timeOfDay(time)}: ${verdictLook(reading.verdict).label}${value}`),
    );
    return shape;
  });

  // Limits come first, so that theirs are the labels kept where two would overlap.
  const { min, max } = samples[samples.length - 1].reading;
  /** @type {number[]} */
  const labelled = [];
  for (const value of [min, max, low, high]) {
    if (value !== null && labelled.every((other) => Math.abs(y(other) - y(value)) > 0.85 * rem))
      labelled.push(value);
  }

  const failed = samples.filter(({ reading }) => reading.verdict === "Fail").length;
  return drawing(canvas, height, `${name}: ${failed} of ${samples.length} readings failed`, [
    ...threshold(axis, samples, "min", y, height),
    ...threshold(axis, samples, "max", y, 0),
    ...labelled.map((value) => valueLabel(canvas, y(value), SHORT.format(value))),
    svg("path", { class: "metric-line", d: line.join("") }),
    ...markers,
  ]);
}

/** @param {Canvas} canvas */
export function axisLabels({ axis, width, rem }) {
  const days = axis.ticks.map(({ time }) => day(time));
  const spansDays = new Set(days).size > 1;
  const labels = axis.ticks.flatMap(({ x, time }, index) =>
    x > width - 1.75 * rem
      ? []
      : [
          svg("text", { x, y: rem, "text-anchor": "middle" }, timeOfDay(time)),
          spansDays &&
            days[index] !== days[index - 1] &&
            svg("text", { x, y: 2 * rem, "text-anchor": "middle" }, days[index]),
        ],
  );
  return svg(
    "svg",
    { width, height: (spansDays ? 2.3 : 1.3) * rem, "aria-hidden": "true" },
    ...labels,
  );
}

/**
 * A dot passed, a cross failed, and a hollow diamond had no data.
 * @param {Verdict} verdict
 * @param {number} x
 * @param {number} y
 */
export function marker(verdict, x, y) {
  const attributes = { "data-verdict": verdict, "data-tone": verdictLook(verdict).tone };
  if (verdict === "Pass")
    return svg("circle", { ...attributes, class: "pass", cx: x, cy: y, r: 3.5 });
  if (verdict === "Fail")
    return svg("path", { ...attributes, class: "fail", d: `M${x - 4.5} ${y - 4.5}l9 9m0-9l-9 9` });
  return svg("path", { ...attributes, class: "no-data", d: `M${x} ${y - 5}l5 5l-5 5l-5-5z` });
}

/**
 * A panel's frame, with the step boundaries and folds that all panels share.
 * @param {Canvas} canvas
 * @param {number} height
 * @param {string} description
 * @param {SVGElement[]} content
 */
function drawing(canvas, height, description, content) {
  const { axis, width } = canvas;
  const folds = axis.folds.map(({ from, to }) =>
    svg("rect", { class: "fold", x: from, width: to - from, height }),
  );
  return svg(
    "svg",
    { width, height, role: "img", "aria-label": description },
    svg("rect", { class: "backdrop", x: axis.left, width: axis.right - axis.left, height, rx: 4 }),
    ...folds,
    ...stepStarts(canvas).map(({ x }) =>
      svg("path", { class: "boundary", d: `M${x} 0V${height}` }),
    ),
    ...content,
  );
}

/**
 * A limit's line, and the shaded side on which values fail. An edit of the policy can move it.
 * @param {Canvas["axis"]} axis
 * @param {Sample[]} samples
 * @param {"min" | "max"} side
 * @param {(value: number) => number} y
 * @param {number} edge
 */
function threshold(axis, samples, side, y, edge) {
  return changes(samples.map(({ reading }) => reading[side])).flatMap(
    ({ index, value }, at, all) => {
      if (value === null) return [];
      const from = at === 0 ? axis.left : axis.xs[samples[index].index];
      const to = at === all.length - 1 ? axis.right : axis.xs[samples[all[at + 1].index].index];
      const line = `M${from} ${y(value)}H${to}`;
      return [
        svg("path", { class: "out-of-bounds", d: `${line}V${edge}H${from}z` }),
        svg("path", { class: "threshold", d: line, "data-side": side, "data-value": value }),
      ];
    },
  );
}

/**
 * Marks when matching or mirrored requests reached the new version, whose share is not known.
 * @param {Canvas} canvas
 * @param {Traffic[]} traffic
 * @param {number} y
 */
function extraBands({ axis, rem }, traffic, y) {
  const height = 1.15 * rem;
  return changes(traffic.map((one) => extras(one).join(", "))).flatMap(
    ({ index, value }, at, all) => {
      if (!value) return [];
      const x = axis.xs[index];
      const width = (axis.xs[all[at + 1]?.index] ?? axis.right) - x;
      // A nested svg clips its label.
      return svg(
        "svg",
        { class: "extra", x, y, width, height },
        svg("title", {}, value),
        svg("rect", { width, height }),
        svg("text", { x: 5, y: height / 2, dy: "0.35em" }, `+ ${value}`),
      );
    },
  );
}

/** @param {Canvas} canvas */
function stepStarts({ axis, frames }) {
  return changes(frames.map((frame) => frame.step))
    .filter(({ value }) => value > 0)
    .map(({ index, value }) => ({ x: axis.xs[index], step: value }));
}

/** @param {Canvas} canvas */
function stepLabels(canvas) {
  const { axis, rem } = canvas;
  return stepStarts(canvas).flatMap(({ x, step }, index, all) => {
    const room = (all[index + 1]?.x ?? axis.right) - x;
    if (room < 1.2 * rem) return [];
    return svg(
      "text",
      { x: x + 5, y: 0.95 * rem },
      room < 3.5 * rem ? String(step) : `Step ${step}`,
    );
  });
}

/**
 * @param {Canvas} canvas
 * @param {number} y
 * @param {string} text
 */
function valueLabel({ axis }, y, text) {
  return svg("text", { x: axis.left - 8, y, dy: "0.35em", "text-anchor": "end" }, text);
}

/**
 * The values that differ from the one before.
 * @template T
 * @param {T[]} values
 */
function changes(values) {
  return values.flatMap((value, index) =>
    index > 0 && value === values[index - 1] ? [] : [{ index, value }],
  );
}

/**
 * Thins each verdict separately, so that a lone failure is never dropped.
 * @template {{ x: number, reading: Reading }} Point
 * @param {Point[]} points
 */
function uncrowded(points) {
  if (points.length <= MOST_MARKERS) return points;
  /** @type {Map<Verdict, number>} */
  const lastX = new Map();
  return points.filter(({ x, reading: { verdict } }) => {
    const hasRoom = x - (lastX.get(verdict) ?? -Infinity) >= MARKER_SPACING;
    if (hasRoom) lastX.set(verdict, x);
    return hasRoom;
  });
}
