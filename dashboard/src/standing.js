// The word, icon and colour of each standing, outcome and verdict.

import { h } from "./dom.js";
import { icon } from "./icons.js";

/** @typedef {{ label: string, icon: import("./icons.js").IconName, tone: string }} Look */
/** @typedef {"attention" | "moving" | "settled"} Group */

/**
 * In order of need for attention.
 * @type {Record<Standing, Look & { group: Group }>}
 */
export const STANDINGS = {
  Failed: { label: "Failed", icon: "failed", tone: "red", group: "attention" },
  Blocked: { label: "Blocked", icon: "blocked", tone: "orange", group: "attention" },
  AwaitingApproval: {
    label: "Awaiting approval",
    icon: "waiting",
    tone: "violet",
    group: "attention",
  },
  Doubtful: { label: "Doubtful", icon: "warning", tone: "amber", group: "attention" },
  Paused: { label: "Paused", icon: "paused", tone: "teal", group: "attention" },
  Progressing: { label: "Progressing", icon: "moving", tone: "blue", group: "moving" },
  Released: { label: "Released", icon: "check", tone: "green", group: "settled" },
  Idle: { label: "Idle", icon: "idle", tone: "grey", group: "settled" },
};

export const STANDING_ORDER = /** @type {Standing[]} */ (Object.keys(STANDINGS));

/** @type {Record<Verdict, Look>} */
const VERDICTS = {
  Pass: { label: "Pass", icon: "check", tone: "green" },
  Fail: { label: "Fail", icon: "cross", tone: "red" },
  NoData: { label: "No data", icon: "diamond", tone: "amber" },
  ProviderDown: { label: "Provider down", icon: "diamond", tone: "amber" },
};

/**
 * A newer daemon may know more standings.
 * @param {string} standing
 */
export function knownStanding(standing) {
  return STANDING_ORDER.find((known) => known === standing) ?? "Idle";
}

/** @param {string} standing */
export function standingLook(standing) {
  return STANDINGS[knownStanding(standing)];
}

/** @param {Verdict} verdict */
export function verdictLook(verdict) {
  return VERDICTS[verdict] ?? { ...VERDICTS.NoData, label: verdict };
}

/** @param {Outcome | null} outcome */
export function outcomeLabel(outcome) {
  return outcome?.replace(/\B[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`) ?? "In progress";
}

/** @param {Look} look */
export function badge(look) {
  return h("span", { class: "badge", "data-tone": look.tone }, icon(look.icon), look.label);
}
