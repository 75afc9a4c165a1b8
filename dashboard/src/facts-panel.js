// What a release is: its images, who started it, what it changed, and its annotations.

import { h, redrawer } from "./dom.js";
import { dateTime, duration } from "./format.js";
import { outcomeLabel } from "./standing.js";

export function factsPanel() {
  const list = h("dl", { id: "facts" });
  const element = h("section", { class: "panel facts" }, h("h2", {}, "This release"), list);
  const showFacts = redrawer(list, drawFacts);
  return {
    element,

    /** @param {Release | null} release */
    show(release) {
      element.hidden = release === null;
      if (release) showFacts(release);
    },
  };
}

/** @param {Release} release */
function drawFacts(release) {
  const { revision, images, by, startedAt, endedAt, outcome, reason, changes, annotations } =
    release;
  const took = endedAt ? ` after ${duration(Date.parse(endedAt) - Date.parse(startedAt))}` : "";
  return [
    fact(images.length === 1 ? "Image" : "Images", images.map(code)),
    fact("Revision", [code(revision)]),
    fact("Started", [dateTime(startedAt)]),
    fact("By", [by]),
    fact("Outcome", [outcome && outcomeLabel(outcome) + took, reason]),
    fact("Changes", changes.map(drawChange)),
    ...Object.entries(annotations).map(([key, value]) =>
      fact(key.replace(/^audit\.tranche\.dev\//, ""), [value], key),
    ),
  ];
}

/**
 * @param {string} term
 * @param {(Node | string | null)[]} values
 * @param {string} [title]
 */
function fact(term, values, title) {
  const given = values.filter((value) => value !== null);
  return (
    given.length > 0 &&
    h("div", {}, h("dt", { title }, term), ...given.map((value) => h("dd", {}, value)))
  );
}

/** @param {Change} change */
function drawChange({ field, how, from, to }) {
  return h(
    "div",
    {},
    code(field),
    " ",
    h("span", { class: "muted" }, how.toLowerCase()),
    from && h("p", {}, h("span", { class: "muted" }, "from "), code(from)),
    to && h("p", {}, h("span", { class: "muted" }, "to "), code(to)),
  );
}

/** @param {string} text */
function code(text) {
  return h("code", {}, text);
}
