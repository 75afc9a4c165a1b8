// What `tranche why` says: how the release stands, the cause, and what would move it.

import { button, fill, h, redrawer, setText, withCode } from "./dom.js";
import { icon } from "./icons.js";
import { badge, standingLook } from "./standing.js";

const COPIED_MS = 1500;

/** @param {HTMLElement} steering */
export function whyPanel(steering) {
  const standing = h("div", { class: "why-standing" });
  const headline = h("h2", { id: "headline" }, "Loading…");
  const cause = h("p", { id: "cause" });
  const status = h("p", { class: "muted" });
  const next = h("ul", { id: "next", "aria-label": "Commands that would move it" });
  const element = h(
    "section",
    { class: "panel why", "data-tone": "grey" },
    h(
      "div",
      { class: "why-answer" },
      h("div", { class: "why-title" }, standing, headline),
      cause,
      status,
      next,
    ),
    steering,
  );

  const showStanding = redrawer(standing, (/** @type {Standing | undefined} */ known) => [
    known && badge(standingLook(known)),
  ]);
  const showCause = redrawer(cause, withCode);
  const showStatus = redrawer(status, withCode);
  const showNext = redrawer(next, (/** @type {Why["next"]} */ hints) =>
    hints.map(({ command, does }) =>
      h("li", {}, copyable(command), h("span", { class: "muted" }, does)),
    ),
  );

  return {
    element,

    /**
     * @param {View} view
     * @param {number | null} asked
     */
    show(view, asked) {
      const { why, summary } = view;
      const known = why?.standing ?? summary?.standing;
      element.dataset.tone = standingLook(known ?? "Idle").tone;
      showStanding(known);
      setText(headline, why?.headline ?? headlineWithoutWhy(view, asked));
      showCause(why?.cause ?? "");
      // The panel below has the cluster's message already.
      showStatus(why?.now && why.now !== summary?.message ? why.now : "");
      showNext(why?.next ?? []);
    },
  };
}

/**
 * @param {View} view
 * @param {number | null} asked
 */
function headlineWithoutWhy({ trouble, summary, release }, asked) {
  if (trouble) return "Its history cannot be read";
  if (release) return `Release ${release.number}`;
  if (asked !== null) return `There is no record of release ${asked}`;
  return summary ? "No release yet" : "There is no such object";
}

/** @param {string} command */
function copyable(command) {
  const code = h("code", {}, command);
  const copy = button(
    { class: "quiet square", title: "Copy", "aria-label": `Copy ${command}` },
    async () => {
      try {
        await navigator.clipboard.writeText(command);
        fill(copy, [icon("check")]);
        setTimeout(() => fill(copy, [icon("copy")]), COPIED_MS);
      } catch {
        getSelection()?.selectAllChildren(code); // The browser refused, so the user copies it.
      }
    },
    icon("copy"),
  );
  return h("span", { class: "command" }, code, copy);
}
