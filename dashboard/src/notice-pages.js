// Pages, and parts of pages, that have only something to say.

import { h } from "./dom.js";
import { icon } from "./icons.js";

/**
 * @param {import("./icons.js").IconName} symbol
 * @param {HTMLElement} heading
 * @param {import("./dom.js").Child[]} explanation
 */
export function notice(symbol, heading, ...explanation) {
  return h("div", { class: "notice" }, icon(symbol), heading, h("p", {}, ...explanation));
}

/**
 * @param {string} id
 * @param {string} title
 * @param {import("./icons.js").IconName} symbol
 * @param {import("./dom.js").Child[]} explanation
 * @returns {Page}
 */
function noticePage(id, title, symbol, ...explanation) {
  document.title = `${title} · Tranche`;
  const element = h("div", { id }, notice(symbol, h("h1", {}, title), ...explanation));
  return { element, accept: () => false, close() {} };
}

export function lockedPage() {
  return noticePage(
    "locked",
    "This dashboard is locked",
    "lock",
    "Open the address that ",
    h("code", {}, "tranche dashboard"),
    " printed in your terminal. It carries a token that lets this browser in, and this page then opens by itself.",
  );
}

export function unknownPage() {
  return noticePage(
    "unknown",
    "There is no such page",
    "search",
    h("a", { href: "#/" }, "See all rollouts"),
  );
}
