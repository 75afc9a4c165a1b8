// The bars that both the fleet and a release are drawn with.

import { h } from "./dom.js";

/**
 * @param {number} position From 1.
 * @param {number} reached
 * @param {boolean} promoted
 */
export function stepState(position, reached, promoted) {
  if (position < reached || (promoted && position === reached)) return "done";
  return position === reached ? "present" : "ahead";
}

/**
 * One segment for each step. The text beside it says the same to a screen reader.
 * @param {number} count
 * @param {number} reached
 * @param {boolean} promoted
 */
export function stepBar(count, reached, promoted) {
  const segments = Array.from({ length: count }, (_, index) =>
    h("i", { class: stepState(index + 1, reached, promoted) }),
  );
  return h("span", { class: count > 12 ? "step-bar dense" : "step-bar" }, ...segments);
}

/** @param {Traffic} traffic */
export function splitBar({ basis, percent }) {
  const share = h("i", { class: basis === "pods" && "estimate" });
  share.style.width = `${percent ?? 0}%`;
  return h("span", { class: "split-bar" }, share);
}
