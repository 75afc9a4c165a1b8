// Names the object, and chooses among its releases.

import { h, redrawer, setText } from "./dom.js";
import { day } from "./format.js";
import { icon } from "./icons.js";
import { addressOf } from "./route.js";
import { outcomeLabel } from "./standing.js";

/**
 * @param {ReleaseRoute} route
 * @param {(release: number | null) => void} onChoose Gets null for the newest.
 */
export function releaseHeading({ namespace, name }, onChoose) {
  const workload = h("p", { class: "muted clip" });
  const chooser = h("select", { id: "releases", "aria-label": "Release", hidden: true });
  chooser.addEventListener("change", () =>
    onChoose(chooser.selectedIndex === 0 ? null : Number(chooser.value)),
  );
  const showOptions = redrawer(chooser, (/** @type {[string, string][]} */ options) =>
    options.map(([label, value]) => new Option(label, value)),
  );

  const inNamespace = addressOf({ page: "fleet", q: "", standing: "", namespace });
  const element = h(
    "div",
    { class: "release-heading" },
    h(
      "a",
      { class: "button square", href: "#/", "aria-label": "All rollouts", title: "All rollouts" },
      icon("left"),
    ),
    h("h1", {}, h("a", { href: inNamespace }, namespace), h("span", {}, " / "), name),
    workload,
    chooser,
  );

  return {
    element,

    /**
     * @param {View} view
     * @param {number | null} asked
     */
    show({ summary, release, releases, trouble }, asked) {
      const absence = !trouble && releases.length > 0 ? "Deleted" : "";
      setText(workload, summary ? `${summary.kind} of ${summary.workload}` : absence);

      const shown = release?.number ?? asked;
      const options = releases.toReversed().map(optionFor);
      // The list has only the latest releases, and a link may name an older one.
      if (shown !== null && !releases.some(({ number }) => number === shown)) {
        options.push([`Release ${shown}`, String(shown)]);
      }
      showOptions(options);
      chooser.hidden = releases.length === 0;
      if (chooser.value !== String(shown)) chooser.value = String(shown);
    },
  };
}

/**
 * @param {Release} release
 * @returns {[string, string]}
 */
function optionFor({ number, outcome, startedAt }) {
  return [`Release ${number} · ${outcomeLabel(outcome)} · ${day(startedAt)}`, String(number)];
}
