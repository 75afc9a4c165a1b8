// Ages and countdowns that keep themselves current, from one timer.

import { h, setText } from "./dom.js";
import { duration } from "./format.js";

const WORDING = {
  /** @param {number} ahead */
  age: (ahead) => `${duration(-ahead, 1)} ago`,
  /** @param {number} ahead */
  countdown: (ahead) => (ahead > 0 ? `${duration(ahead)} left` : "due"),
};

/**
 * @param {keyof typeof WORDING} kind
 * @param {string} time
 */
export function ticking(kind, time) {
  return h("time", { class: kind, datetime: time }, WORDING[kind](Date.parse(time) - Date.now()));
}

export function startClock() {
  setInterval(() => {
    if (document.hidden) return;
    const now = Date.now();
    for (const [kind, words] of Object.entries(WORDING)) {
      for (const element of document.querySelectorAll(`time.${kind}`)) {
        setText(element, words(Date.parse(element.getAttribute("datetime") ?? "") - now));
      }
    }
  }, 1000);
}
