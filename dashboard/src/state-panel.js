// A release at one moment: its message, steps, traffic, pods and checks.

import { ticking } from "./clock.js";
import { h, redrawer, setAttributes, setText } from "./dom.js";
import { bounds, duration, number, timeOfDay } from "./format.js";
import { routesByWeight, splitBar, stepState } from "./gauges.js";
import { icon } from "./icons.js";
import { badge, standingLook, verdictLook } from "./standing.js";

/** More pods than this are drawn to scale, and not one by one. */
const MOST_PODS = 30;

export function statePanel() {
  const when = h("h2");
  const standing = h("span");
  const message = h("p", { id: "message" });
  const timeLeft = h("span", { class: "time-left" });
  const steps = h("ol", { id: "steps", "aria-label": "Steps" });
  const weight = h("b", { id: "weight" });
  const split = h("div");
  const pods = h("div", { id: "pods" });
  const checks = h("ul", { id: "checks" });
  const element = h(
    "section",
    { class: "panel state" },
    h("div", { class: "state-head" }, when, standing, message, timeLeft),
    steps,
    h(
      "div",
      { class: "state-gauges" },
      h(
        "div",
        {},
        h("h3", {}, "Traffic"),
        h("p", { class: "weight" }, weight, " to the new version"),
        split,
      ),
      h("div", {}, h("h3", {}, "Pods"), pods),
      h("div", {}, h("h3", {}, "Checks"), checks),
    ),
  );

  const showStanding = redrawer(standing, (/** @type {Standing | null} */ past) => [
    past && badge(standingLook(past)),
  ]);
  const showTimeLeft = redrawer(timeLeft, drawTimeLeft);
  const showSteps = redrawer(steps, drawSteps);
  const showSplit = redrawer(split, drawSplit);
  const showPods = redrawer(pods, drawPods);
  const showChecks = redrawer(checks, drawChecks);

  return {
    element,

    /**
     * @param {Step[]} plan
     * @param {Moment | null} moment
     * @param {boolean} isReplaying
     */
    show(plan, moment, isReplaying) {
      element.hidden = moment === null;
      if (!moment) return;
      setAttributes(element, {
        "data-tone": standingLook(moment.standing).tone,
        "data-replaying": isReplaying,
      });
      setText(when, moment.time ? `At ${timeOfDay(moment.time)}` : "Now");
      showStanding(isReplaying ? moment.standing : null);
      setText(message, moment.message);
      showTimeLeft(moment.pausedUntil, moment.time);
      showSteps(plan, moment.step, moment.outcome);
      // Once it is the stable version, the routes' weight of 0 means that it has everything.
      const isStable = moment.outcome === "Promoted" && moment.standing === "Released";
      const share = isStable ? 100 : moment.weight;
      setText(weight, `${share}%`);
      showSplit(share, plan.length === 0 || routesByWeight(plan), isStable);
      showPods(moment.pods, moment.time !== null);
      showChecks(moment.checks);
    },
  };
}

/**
 * @param {string | null} until
 * @param {string | null} time
 */
function drawTimeLeft(until, time) {
  if (!until) return [];
  return [
    icon("clock"),
    time ? `${duration(Date.parse(until) - Date.parse(time))} left` : ticking("countdown", until),
  ];
}

/**
 * @param {Step[]} steps
 * @param {number} reached
 * @param {Outcome | null} outcome
 */
function drawSteps(steps, reached, outcome) {
  return steps.map(({ replicas, weight, pauseSeconds }, index) => {
    const state = stepState(index + 1, reached, outcome === "Promoted");
    const pods = `${replicas} ${replicas === "1" ? "pod" : "pods"}`;
    const pause =
      pauseSeconds === null
        ? "approval"
        : pauseSeconds > 0 && `wait ${duration(pauseSeconds * 1000)}`;
    return h(
      "li",
      { class: state, "aria-current": state === "present" && "step" },
      h(
        "span",
        { class: "step-name" },
        `Step ${index + 1}`,
        state === "done" && icon("check"),
        state === "done" && h("span", { class: "spoken" }, "passed"),
        state === "present" && h("em", {}, outcome ? "ended here" : "current"),
      ),
      h("b", {}, weight === null ? pods : `${weight}% traffic`),
      h(
        "span",
        { class: "muted" },
        [weight !== null && replicas && pods, pause].filter(Boolean).join(" · ") || "no wait",
      ),
    );
  });
}

/**
 * @param {number} weight
 * @param {boolean} isWeighted
 * @param {boolean} isStable
 */
function drawSplit(weight, isWeighted, isStable) {
  let note = `${100 - weight}% to the stable version`;
  if (!isWeighted) note = "No step routes by weight";
  if (isStable) note = "It is now the stable version";
  return [splitBar(weight), h("p", { class: "muted" }, note)];
}

/**
 * @param {Moment["pods"]} versions
 * @param {boolean} isRecorded
 */
function drawPods(versions, isRecorded) {
  if (versions.length === 0)
    return [h("p", { class: "muted" }, "Counted during a release's steps")];
  return versions.map(({ version, ready, total }) => {
    const drawn = Math.min(total, MOST_PODS);
    const filled = Math.floor((ready * drawn) / total);
    const marks = Array.from({ length: drawn }, (_, index) =>
      h("i", { class: index < filled ? "ready" : isRecorded && "other" }),
    );
    return h(
      "div",
      { class: `pods ${version}` },
      h(
        "p",
        {},
        h("b", {}, version === "new" ? "New" : "Stable"),
        " ",
        h(
          "span",
          { class: "muted" },
          isRecorded ? `${ready} ready, in a workload of ${total}` : `${ready} of ${total} ready`,
        ),
      ),
      h("div", {}, ...marks),
    );
  });
}

/** @param {Reading[]} readings */
function drawChecks(readings) {
  if (readings.length === 0) return [h("li", { class: "muted" }, "None measured")];
  return readings.map((reading) => {
    const look = verdictLook(reading.verdict);
    return h(
      "li",
      { "data-tone": look.tone, "data-verdict": reading.verdict, title: reading.query },
      icon(look.icon),
      h("span", {}, reading.name),
      h(
        "span",
        { class: "check-value" },
        reading.value !== null && h("span", { class: "spoken" }, `${look.label} `),
        h("b", {}, reading.value === null ? look.label : number(reading.value)),
        " ",
        h("span", { class: "muted" }, bounds(reading)),
      ),
      reading.detail && h("p", { class: "muted" }, reading.detail),
    );
  });
}
