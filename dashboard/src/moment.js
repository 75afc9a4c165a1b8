// Works out the state to show: the cluster's while live, and otherwise a frame's.

import { presentTraffic, recordedTraffic } from "./traffic.js";

/** After any of these, a gate that refused is behind the release. */
const GATE_LEFT = ["GateApproved", "GateSkipped", "GateRedefined", "TaskCompleted"];

/** @param {View} view */
export function showsNewest({ release, releases }) {
  return release === null || release.number >= (releases.at(-1)?.number ?? 0);
}

/**
 * The last frame up to `seq`, or else the first.
 * @param {Frame[]} frames
 * @param {number} seq
 */
export function frameIndex(frames, seq) {
  return Math.max(
    0,
    frames.findLastIndex((frame) => frame.seq <= seq),
  );
}

/**
 * @param {View} view
 * @param {number | null} replayed A frame's index.
 * @returns {Moment | null}
 */
export function momentOf(view, replayed) {
  if (replayed === null && view.summary && showsNewest(view)) return now(view, view.summary);
  const frames = replayed === null ? view.frames : view.frames.slice(0, replayed + 1);
  const frame = frames.at(-1);
  if (!frame) return null;
  const { standing, message, step, outcome, pausedUntil, time, readyNewPods, replicas } = frame;
  /** @type {Moment["pods"]} */
  const pods = [];
  // The log has no count of stable pods, and none of new ones once the ending has begun.
  if (readyNewPods !== null && outcome === null) {
    const total = Math.max(replicas ?? 0, readyNewPods);
    pods.push({ version: "new", ready: readyNewPods, total });
  }
  return {
    standing,
    message,
    step,
    outcome,
    traffic: recordedTraffic(view.steps, frames)[frames.length - 1],
    pausedUntil,
    time,
    pods,
    checks: latestReadings(frames, refusal(frames)),
  };
}

/**
 * @param {View} view
 * @param {Summary} summary
 * @returns {Moment}
 */
function now({ release, steps, frames, why }, summary) {
  const { standing, message, pausedUntil, newPods, readyNewPods, stablePods } = summary;
  // The log and the status arrive apart, so either may have the next release first.
  const recorded = summary.release === release?.number ? recordedTraffic(steps, frames) : [];
  /** @type {Moment["pods"]} */
  const pods = [];
  if (newPods > 0 || stablePods !== null)
    pods.push({ version: "new", ready: readyNewPods, total: newPods });
  if (stablePods !== null)
    pods.push({ version: "stable", ready: summary.readyStablePods ?? 0, total: stablePods });
  return {
    standing,
    message,
    traffic: presentTraffic(summary, recorded.at(-1)),
    pausedUntil,
    pods,
    step: summary.step ?? 0,
    outcome: release?.outcome ?? null,
    time: null,
    checks: latestReadings(frames, why?.checks ?? []),
  };
}

/**
 * The reading of the gate that still refuses after these frames.
 * @param {Frame[]} frames
 */
function refusal(frames) {
  const last = frames.findLast(({ type }) => type === "GateRefused" || GATE_LEFT.includes(type));
  return last?.type === "GateRefused" ? last.readings : [];
}

/**
 * Gates come only from `newer`, as no reading records that one has opened.
 * @param {Frame[]} frames
 * @param {Reading[]} newer
 */
function latestReadings(frames, newer) {
  const rounds = frames.filter(({ type }) => type !== "GateRefused");
  const readings = [...rounds.flatMap((frame) => frame.readings), ...newer];
  return [...new Map(readings.map((reading) => [reading.name, reading])).values()];
}
