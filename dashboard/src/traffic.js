// How much of the traffic the new version has. The routes' weight alone does not tell: it is 0
// in a step that leaves requests to follow the pods, and 0 again after a promotion.

/** @type {Traffic} */
export const ALL_TRAFFIC = { basis: "stable", percent: 100 };

/**
 * @param {Step | undefined} step
 * @param {number} weight The routes'.
 * @param {number | null} podShare
 * @param {Step | undefined} routed The step whose matches and mirror are in force.
 * @returns {Traffic}
 */
function trafficIn(step, weight, podShare, routed) {
  const sharedRouting = routed?.sharedRouting;
  if (sharedRouting) return { basis: "routes", percent: null, sharedRouting };
  if (step?.weight !== null || step.sharedRouting)
    return { basis: "routes", percent: weight, matches: routed?.matches, mirror: routed?.mirror };
  // An earlier step's weight holds until the routes are restored.
  return weight > 0 ? { basis: "routes", percent: weight } : { basis: "pods", percent: podShare };
}

/**
 * @param {number} part
 * @param {number} whole
 */
function share(part, whole) {
  return part === 0 ? 0 : Math.round((100 * part) / Math.max(part, whole));
}

/**
 * After each frame.
 * @param {Step[]} steps
 * @param {Frame[]} frames
 */
export function recordedTraffic(steps, frames) {
  /** @type {Step | undefined} */
  let routed;
  return frames.map((frame) => {
    const { type, step, outcome, weight, readyNewPods, replicas, isStable, oldPodsStay } = frame;
    if (isStable) return ALL_TRAFFIC;
    if (["RoutesEnsured", "RoutesShared", "Adopted"].includes(type)) routed = steps[step - 1];
    // A promotion leaves the last step's routes until it sends the new version everything.
    if (outcome === "Promoted" ? weight === 100 : outcome !== null) routed = undefined;
    // A workload that is handed back rolls on uncounted.
    const isCounted = readyNewPods !== null && replicas !== null && outcome !== "HandedBack";
    const podShare = isCounted
      ? share(readyNewPods, replicas + (oldPodsStay ? readyNewPods : 0))
      : null;
    return trafficIn(steps[step - 1], weight, podShare, routed);
  });
}

/**
 * By the cluster's status, with the log's help where it has no answer.
 * @param {Summary} summary
 * @param {Traffic} [recorded] After the release's last frame.
 * @returns {Traffic}
 */
export function presentTraffic(summary, recorded) {
  if (recorded ? recorded.basis === "stable" : summary.succeeded) return ALL_TRAFFIC;
  const { steps, weight, readyNewPods, readyStablePods } = summary;
  const step = steps[(summary.step ?? 0) - 1];
  const isInSteps = readyStablePods !== null;
  const uncounted = readyNewPods === 0 ? 0 : null;
  const podShare = isInSteps ? share(readyNewPods, readyNewPods + readyStablePods) : uncounted;
  const routed = isInSteps && readyNewPods > 0 ? step : undefined;
  const traffic = trafficIn(step, weight, podShare, routed);
  if (recorded?.basis !== traffic.basis) return traffic;
  if (traffic.basis === "pods") return isInSteps ? traffic : recorded;
  return recorded.sharedRouting ? recorded : { ...recorded, percent: weight };
}

/**
 * With a tilde if it is an estimate.
 * @param {Traffic} traffic
 */
export function percentText({ basis, percent }) {
  if (percent === null) return "?";
  return `${basis === "pods" && percent > 0 ? "~" : ""}${percent}%`;
}

/**
 * What reaches the new version beside its weight.
 * @param {{ matches?: true, mirror?: number, sharedRouting?: string }} routes
 */
export function extras({ matches, mirror, sharedRouting }) {
  const all = [
    matches && "matching requests",
    mirror && `${mirror}% mirrored`,
    sharedRouting && "shared routes",
  ];
  return all.filter((extra) => typeof extra === "string");
}
