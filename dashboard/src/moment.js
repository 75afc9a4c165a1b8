// Works out the state to show: the cluster's while live, and otherwise a frame's.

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
  const { standing, message, step, outcome, weight, pausedUntil, time, readyNewPods, replicas } =
    frame;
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
    weight,
    pausedUntil,
    time,
    pods,
    checks: latestReadings(frames, []),
  };
}

/**
 * @param {View} view
 * @param {Summary} summary
 * @returns {Moment}
 */
function now({ release, frames, why }, summary) {
  const { standing, message, weight, pausedUntil, newPods, readyNewPods, stablePods } = summary;
  /** @type {Moment["pods"]} */
  const pods = [];
  if (newPods > 0 || stablePods !== null)
    pods.push({ version: "new", ready: readyNewPods, total: newPods });
  if (stablePods !== null)
    pods.push({ version: "stable", ready: summary.readyStablePods ?? 0, total: stablePods });
  return {
    standing,
    message,
    weight,
    pausedUntil,
    pods,
    step: summary.step ?? 0,
    outcome: release?.outcome ?? null,
    time: null,
    checks: latestReadings(frames, why?.checks ?? []),
  };
}

/**
 * @param {Frame[]} frames
 * @param {Reading[]} newer
 */
function latestReadings(frames, newer) {
  const readings = [...frames.flatMap((frame) => frame.readings), ...newer];
  return [...new Map(readings.map((reading) => [reading.name, reading])).values()];
}
