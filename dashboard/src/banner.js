import { h, redrawer } from "./dom.js";
import { icon } from "./icons.js";

/**
 * A warning across the page, which takes no room while it has no text.
 * @param {string} id
 */
export function banner(id) {
  const element = h("div", { id, class: "banner", role: "alert" });
  const show = redrawer(element, (/** @type {string | null} */ text) =>
    text ? [icon("warning"), h("p", {}, text)] : [],
  );
  return { element, show };
}
