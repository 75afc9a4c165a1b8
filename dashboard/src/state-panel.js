// A release at one moment: its message, steps, traffic, pods and checks.

import { ticking } from "./clock.js";
import { h, redrawer, setAttributes, setText, withCode } from "./dom.js";
import { bounds, duration, number, timeOfDay } from "./format.js";
import { splitBar, stepState } from "./gauges.js";
import { icon } from "./icons.js";
import { badge, standingLook, verdictLook } from "./standing.js";
import { extras, percentText } from "./traffic.js";

/** More pods than this are drawn to scale, and not one by one. */
const MOST_PODS = 30;

export function statePanel() {
  const when = h("h2");
  const standing = h("span");
  const message = h("p", { id: "message" });
  const timeLeft = h("span", { class: "time-left" });
  const steps = h("ol", { id: "steps", "aria-label": "Steps" });
  const weight = h("b", { id: "weight" });
  const recipient = h("span");
  const split = h("div");
  const pods = h("div", { id: "pods" });
  const podGauge = h("div", {}, h("h3", {}, "Pods"), pods);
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
        { id: "traffic" },
        h("h3", {}, "Traffic"),
        h("p", { class: "weight" }, weight, " ", recipient),
        split,
      ),
      podGauge,
      h("div", {}, h("h3", {}, "Checks"), checks),
    ),
  );

  const showStanding = redrawer(standing, (/** @type {Standing | null} */ past) => [
    past && badge(standingLook(past)),
  ]);
  const showMessage = redrawer(message, withCode);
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
      showMessage(moment.message);
      showTimeLeft(moment.pausedUntil, moment.time);
      showSteps(plan, moment.step, moment.outcome);
      const { amount, of, note } = trafficInWords(moment.traffic);
      setText(weight, amount);
      setText(recipient, of);
      // What the routes send to the stable side then reaches pods that are being replaced.
      const isPromoting = moment.outcome === "Promoted" && moment.traffic.basis === "routes";
      showSplit(moment.traffic, isPromoting ? "It is becoming the stable version" : note);
      podGauge.hidden = moment.pods.length === 0;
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
  return steps.map((step, index) => {
    const { replicas, weight, pauseSeconds } = step;
    const state = stepState(index + 1, reached, outcome === "Promoted");
    const pods = `${replicas} ${replicas === "1" ? "pod" : "pods"}`;
    const pause =
      pauseSeconds === null
        ? "approval"
        : pauseSeconds > 0 && `wait ${duration(pauseSeconds * 1000)}`;
    const besides = extras(step);
    const [first, ...rest] = [
      weight !== null && (weight > 0 || besides.length === 0) && `${weight}% traffic`,
      ...besides,
      replicas && pods,
      pause,
    ].filter(Boolean);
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
      h("b", {}, first),
      h("span", { class: "muted" }, rest.join(" · ") || "no wait"),
    );
  });
}

/** @param {Traffic} traffic */
function trafficInWords(traffic) {
  const { basis, percent, matches, mirror } = traffic;
  const [amount, of] = [percentText(traffic), "to the new version"];
  if (basis === "stable") return { amount, of, note: "It has become the stable version" };
  if (traffic.sharedRouting)
    return {
      amount: "Shared",
      of: "routes",
      note: `As TrafficRouting ${traffic.sharedRouting} says`,
    };
  if (percent === null)
    return { amount, of, note: "Traffic follows the pods, which are not counted" };
  if (basis === "pods")
    return { amount, of, note: "Traffic follows the pods, so this is an estimate" };
  if (!matches && !mirror) return { amount, of, note: `${100 - percent}% to the stable version` };
  if (percent > 0) return { amount, of, note: `Plus ${extras(traffic).join(" and ")}` };
  if (!matches)
    return { amount: `${mirror}%`, of: `mirrored ${of}`, note: "The stable version answers all" };
  const note = `All others to the stable version${mirror ? `, with ${mirror}% mirrored` : ""}`;
  return { amount: "Matching", of: `requests ${of}`, note };
}

/**
 * @param {Traffic} traffic
 * @param {string} note
 */
function drawSplit(traffic, note) {
  return [splitBar(traffic), h("p", { class: "muted" }, note)];
}

/**
 * @param {Moment["pods"]} versions
 * @param {boolean} isRecorded
 */
function drawPods(versions, isRecorded) {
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
