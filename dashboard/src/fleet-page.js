// Every rollout, with those that need attention first.

import { banner } from "./banner.js";
import { h, redrawer } from "./dom.js";
import { fleetFilters } from "./fleet-filters.js";
import { fleetList } from "./fleet-list.js";
import { number, plural } from "./format.js";
import { notice } from "./notice-pages.js";
import { rewriteAddress } from "./route.js";
import { STANDINGS } from "./standing.js";

/**
 * @param {FleetRoute} route
 * @param {Follow} follow
 * @returns {Page}
 */
export function fleetPage(route, follow) {
  /** @type {"loading" | "unreadable" | "current"} */
  let state = "loading";
  const trouble = banner("trouble");
  const list = fleetList();
  const filters = fleetFilters((change) => {
    route = { ...route, ...change };
    rewriteAddress(route);
    refresh();
  });
  const heading = h("h1");
  const showHeading = redrawer(
    heading,
    (/** @type {string} */ verdict, /** @type {string} */ size) => [
      verdict,
      " ",
      h("small", {}, size),
    ],
  );
  const empty = h("div", { id: "empty" });
  const showEmpty = redrawer(empty, emptyNotice);

  function refresh() {
    const { counts, namespaces, shown, total } = list.filter(route);
    filters.show(route, counts, namespaces);
    filters.search.hidden = filters.counters.hidden = total === 0;
    showEmpty(shown > 0 || state !== "current" ? null : total > 0 ? "filtered" : "empty");

    const verdict = state === "current" && counts.size > 0 ? verdictOn(counts) : "Rollouts";
    const size = `${shown < total ? `${number(shown)} of ` : ""}${plural(total, "rollout")}`;
    showHeading(verdict, state === "loading" ? "Loading…" : total > 0 ? size : "");
    if (document.title !== `${verdict} · Tranche`) document.title = `${verdict} · Tranche`;
  }

  const stop = follow("fleet", (line) => {
    if (line.type !== "fleet") return;
    const focused = document.activeElement;
    state = line.trouble ? "unreadable" : "current";
    trouble.show(line.trouble);
    list.apply(line);
    refresh();
    // An entry loses the focus when it moves to another place.
    if (focused instanceof HTMLElement && focused !== document.activeElement)
      focused.focus({ preventScroll: true });
  });
  document.addEventListener("keydown", filters.focusOnSlash);
  refresh();

  return {
    element: h(
      "div",
      { class: "fleet" },
      trouble.element,
      h("div", { class: "fleet-head" }, heading, filters.search),
      filters.counters,
      list.element,
      empty,
    ),
    accept(next) {
      if (next.page !== "fleet") return false;
      route = next;
      refresh();
      return true;
    },
    close() {
      stop();
      document.removeEventListener("keydown", filters.focusOnSlash);
    },
  };
}

/** @param {Map<Standing, number>} counts */
function verdictOn(counts) {
  const groups = { attention: 0, moving: 0, settled: 0 };
  for (const [standing, count] of counts) groups[STANDINGS[standing].group] += count;
  const { attention, moving } = groups;
  if (attention > 0) return `${number(attention)} ${attention === 1 ? "needs" : "need"} attention`;
  return moving > 0 ? `${number(moving)} moving, all well` : "All quiet";
}

/** @param {"empty" | "filtered" | null} why */
function emptyNotice(why) {
  return [
    why === "filtered" &&
      notice(
        "search",
        h("h2", {}, "No rollout matches"),
        h("a", { href: "#/" }, "Clear the filters"),
      ),
    why === "empty" &&
      notice(
        "steps",
        h("h2", {}, "No rollouts yet"),
        "Add a ",
        h("code", {}, "Rollout"),
        " or a ",
        h("code", {}, "Canary"),
        " to a workload, and it appears here at once.",
      ),
  ];
}
