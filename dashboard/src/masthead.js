// The bar above every page: which cluster, as whom, and whether the page is current.

import { banner } from "./banner.js";
import { h, redrawer } from "./dom.js";
import { timeOfDay } from "./format.js";
import { badge } from "./standing.js";
import { themeToggle } from "./theme.js";

export function masthead() {
  const session = h("p", { class: "session" });
  const connection = h("span", { id: "connection", role: "status" });
  const lost = banner("lost");
  /** @type {number | null} */
  let lastHeard = null;

  const showConnection = redrawer(connection, (/** @type {"live" | "lost" | null} */ state) => [
    state === "live" && badge({ label: "Connected", icon: "dot", tone: "green" }),
    state === "lost" && badge({ label: "Disconnected", icon: "warning", tone: "red" }),
  ]);
  const brand = h(
    "a",
    { class: "brand", href: "#/" },
    h("img", { src: "icon.svg", alt: "" }),
    "Tranche",
  );
  const bar = h("div", { class: "masthead" }, brand, session, connection, themeToggle());

  return {
    element: h("header", { class: "top" }, bar, lost.element),

    showSession: redrawer(session, (/** @type {Hello} */ { cluster, namespace, user }) => [
      h("span", { title: "Cluster" }, cluster),
      h("span", {}, namespace ? `namespace ${namespace}` : "all namespaces"),
      user && h("span", { title: "User" }, user),
    ]),

    showLive() {
      lastHeard = Date.now();
      showConnection("live");
      lost.show(null);
    },

    /** @param {string} why */
    showLost(why) {
      const stale = lastHeard ? ` This page is as it was at ${timeOfDay(lastHeard)}.` : "";
      showConnection("lost");
      lost.show(`${why}.${stale} Trying again…`);
    },

    clearConnection() {
      lastHeard = null;
      showConnection(null);
      lost.show(null);
    },
  };
}
