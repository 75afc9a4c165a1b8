// One rollout in the fleet: a card while it moves or needs attention, and one line once settled.

import { ticking } from "./clock.js";
import { fill, h, setAttributes, withCode } from "./dom.js";
import { plural } from "./format.js";
import { splitBar, stepBar } from "./gauges.js";
import { icon } from "./icons.js";
import { objectPath } from "./route.js";
import { badge, knownStanding, standingLook } from "./standing.js";
import { extras, percentText, presentTraffic } from "./traffic.js";

/**
 * @param {HTMLAnchorElement} link
 * @param {Summary} summary
 */
export function drawEntry(link, summary) {
  const look = standingLook(summary.standing);
  const isSettled = look.group === "settled";
  setAttributes(link, {
    class: isSettled ? "tile" : "card",
    href: `#/${objectPath(summary)}`,
    title: `${summary.kind} ${summary.namespace}/${summary.name}\n${summary.message}`,
    "data-standing": knownStanding(summary.standing),
    "data-tone": look.tone,
  });
  fill(link, isSettled ? tile(summary) : card(summary));
}

/** @param {Summary} summary */
function tile({ standing, name, namespace, changedAt }) {
  const look = standingLook(standing);
  return [
    icon(look.icon),
    h("span", { class: "clip" }, h("b", {}, name), " ", h("span", { class: "muted" }, namespace)),
    h("span", { class: "spoken" }, look.label),
    changedAt && ticking("age", changedAt),
  ];
}

/** @param {Summary} summary */
function card(summary) {
  const { standing, name, namespace, kind, release, message, changedAt } = summary;
  const origin = [namespace, kind, release !== null && `release ${release}`].filter(Boolean);
  // The step outlasts its release, and says nothing about trouble that comes after a success.
  const step = summary.succeeded ? null : summary.step;
  return [
    h(
      "div",
      { class: "card-row" },
      badge(standingLook(standing)),
      changedAt && ticking("age", changedAt),
    ),
    h("h3", { class: "clip" }, name),
    h("p", { class: "clip muted origin" }, origin.join(" · ")),
    h("p", { class: "card-message" }, ...withCode(message)),
    step !== null && summary.steps.length > 0 && progress(summary, step),
  ];
}

/**
 * @param {Summary} summary
 * @param {number} step
 */
function progress(summary, step) {
  const { steps, outcome, newPods, readyNewPods, failedChecks, pausedUntil } = summary;
  const isPromoting = outcome === "Promoted";
  return h(
    "div",
    { class: "card-progress" },
    h("span", {}, "Step"),
    stepBar(steps.length, step, isPromoting),
    h("b", {}, `${step}/${steps.length}`),
    h("span", {}, "Traffic"),
    // A promotion ends with a weight of 0, as a rollback does.
    ...(isPromoting ? inWords("the new version takes over") : trafficRow(presentTraffic(summary))),
    h(
      "div",
      { class: "card-row" },
      h(
        "span",
        { class: "clip" },
        [
          newPods > 0 && `${readyNewPods}/${newPods} new pods ready`,
          failedChecks > 0 && plural(failedChecks, "failed check"),
        ]
          .filter(Boolean)
          .join(" · "),
      ),
      pausedUntil && ticking("countdown", pausedUntil),
    ),
  );
}

/** @param {Traffic} traffic */
function trafficRow(traffic) {
  const [percent, besides] = [percentText(traffic), extras(traffic)];
  if (besides.length > 0)
    return inWords((traffic.percent ? [percent, ...besides] : besides).join(" + "));
  if (traffic.basis !== "pods") return [splitBar(traffic), h("b", {}, percent)];
  if (traffic.percent === null) return inWords("follows the pods");
  return [h("span", { class: "by-pods" }, "follows pods", splitBar(traffic)), h("b", {}, percent)];
}

/** @param {string} text */
function inWords(text) {
  return [h("b", { class: "in-words clip" }, text)];
}
