// A release's events, newest first. Entries are drawn once, and new ones are added above them.

import { h, setText } from "./dom.js";
import { day, number, timeOfDay } from "./format.js";
import { icon } from "./icons.js";
import { badge } from "./standing.js";

/** @type {Record<string, import("./standing.js").Look | undefined>} */
const SEVERITIES = {
  Error: { label: "Error", icon: "failed", tone: "red" },
  Warning: { label: "Warning", icon: "warning", tone: "amber" },
  Info: { label: "Information", icon: "info", tone: "blue" },
};

/** @param {(seq: number) => void} onSeek */
export function timeline(onSeek) {
  /** @type {Frame[]} */
  let frames = [];
  /** @type {HTMLLIElement[]} In the order of `frames`. */
  let entries = [];
  /** @type {HTMLLIElement | undefined} */
  let selected;
  /** @type {HTMLButtonElement | null} The one entry that Tab stops at. Arrow keys reach the rest. */
  let tabStop = null;

  const list = h("ol", { id: "timeline" });
  const showMinor = h("input", { id: "minor", type: "checkbox" });
  const minorLabel = h("span");
  const element = h(
    "section",
    { class: "panel timeline" },
    h(
      "div",
      { class: "panel-head" },
      h("h2", {}, "Timeline"),
      h("label", { class: "muted" }, showMinor, minorLabel),
    ),
    list,
  );

  /** @param {HTMLLIElement} entry */
  const isShown = (entry) =>
    showMinor.checked || entry === selected || !entry.classList.contains("minor");

  /** @param {HTMLLIElement | undefined} entry */
  function moveTabStop(entry = selected ?? entries.findLast(isShown)) {
    if (tabStop) tabStop.tabIndex = -1;
    tabStop = entry?.querySelector("button") ?? null;
    if (tabStop) tabStop.tabIndex = 0;
  }

  /** @param {Event} event */
  const entryOf = ({ target }) => (target instanceof Element ? target.closest("li") : null);

  /**
   * Scrolls only the list, where scrollIntoView would move the page too.
   * @param {HTMLLIElement} entry
   */
  function reveal(entry, corrections = 3) {
    if (entry !== selected) return;
    const top = entry.offsetTop - list.scrollTop;
    if (top < 0 || top + entry.offsetHeight > list.clientHeight)
      list.scrollTop = entry.offsetTop - list.clientHeight / 3;
    // The heights of entries out of sight are estimates until they have been painted.
    if (corrections > 0) requestAnimationFrame(() => reveal(entry, corrections - 1));
  }

  showMinor.addEventListener("change", () => {
    list.classList.toggle("with-minor", showMinor.checked);
    moveTabStop();
    if (selected) reveal(selected);
  });
  list.addEventListener("click", (event) => {
    const entry = entryOf(event);
    if (entry) onSeek(Number(entry.dataset.seq));
  });
  list.addEventListener("keydown", (event) => {
    const shown = entries.filter(isShown);
    const from = shown.findIndex((entry) => entry === entryOf(event));
    const to = { ArrowUp: from + 1, ArrowDown: from - 1, Home: shown.length - 1, End: 0 }[
      event.key
    ];
    if (to === undefined) return;
    event.preventDefault();
    moveTabStop(shown[to] ?? shown[from]);
    tabStop?.focus();
  });

  return {
    element,

    /** @param {Frame[]} next */
    show(next) {
      const isContinued = frames.every(
        ({ seq, time }, index) => seq === next[index]?.seq && time === next[index].time,
      );
      if (!isContinued) {
        list.replaceChildren();
        entries = [];
        selected = undefined;
      }
      frames = next;
      for (const frame of frames.slice(entries.length)) {
        const entry = drawEntry(frame, day(frame.time) !== day(frames[0].time));
        entries.push(entry);
        list.prepend(entry);
      }
      element.hidden = frames.length === 0;
      setText(
        minorLabel,
        `Minor events (${number(frames.filter((frame) => !frame.severity).length)})`,
      );
    },

    /** @param {number | null} replayed */
    mark(replayed) {
      const entry = replayed === null ? undefined : entries[replayed];
      entries.forEach((other, index) =>
        other.classList.toggle("ahead", index > (replayed ?? Infinity)),
      );
      if (entry !== selected) {
        selected?.removeAttribute("aria-current");
        selected = entry;
        selected?.setAttribute("aria-current", "true");
        if (selected) reveal(selected);
        else list.scrollTop = 0;
      }
      if (!list.contains(document.activeElement)) moveTabStop();
    },
  };
}

/**
 * @param {Frame} frame
 * @param {boolean} withDay
 */
function drawEntry({ seq, type, time, actor, text, severity, bypass }, withDay) {
  const look = SEVERITIES[severity ?? ""];
  return h(
    "li",
    {
      class: !severity && "minor",
      "data-seq": seq,
      "data-type": type,
      "data-tone": look?.tone ?? "grey",
    },
    h(
      "button",
      { type: "button", tabindex: "-1", title: `${type}, event ${seq}` },
      h("time", { datetime: time }, withDay ? `${day(time)} ${timeOfDay(time)}` : timeOfDay(time)),
      icon(look?.icon ?? "dot"),
      h(
        "span",
        { class: "event" },
        look && h("span", { class: "spoken" }, `${look.label}: `),
        text,
        actor !== "tranche" && h("span", { class: "actor" }, actor),
        bypass && badge({ label: `Bypass: ${bypass}`, icon: "flag", tone: "orange" }),
      ),
    ),
  );
}
