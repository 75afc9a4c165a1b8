// Starts the dashboard, and shows the page that the address names.

import { follow } from "./api.js";
import { startClock } from "./clock.js";
import { h } from "./dom.js";
import { fleetPage } from "./fleet-page.js";
import { masthead } from "./masthead.js";
import { lockedPage, unknownPage } from "./notice-pages.js";
import { releasePage } from "./release-page.js";
import { parseRoute } from "./route.js";
import { onTokenFromOtherTab, takeTokenFromAddress } from "./token.js";

const top = masthead();
const main = h("main", { tabindex: "-1" });
/** @type {Page | null} */
let page = null;

/** @type {Follow} */
function followOnPage(path, onLine) {
  return follow(path, {
    onLine(line) {
      top.showLive();
      if (line.type === "hello") top.showSession(line);
      else onLine(line);
    },
    onLost: top.showLost,
    onLocked: () => show(lockedPage),
  });
}

/** @param {() => Page} open */
function show(open) {
  const isFirst = page === null;
  page?.close();
  top.clearConnection();
  page = open();
  main.replaceChildren(page.element);
  scrollTo(0, 0);
  // The link that had the focus is gone.
  if (!isFirst) main.focus({ preventScroll: true });
}

/** @param {boolean} hasNewToken */
function navigate(hasNewToken) {
  const route = parseRoute(location.hash);
  if (!route) return show(unknownPage);
  if (!hasNewToken && page?.accept(route)) return;
  show(() =>
    route.page === "fleet" ? fleetPage(route, followOnPage) : releasePage(route, followOnPage),
  );
}

document.body.append(top.element, main);
addEventListener("hashchange", () => navigate(takeTokenFromAddress()));
onTokenFromOtherTab(() => navigate(true));
startClock();
navigate(takeTokenFromAddress());
