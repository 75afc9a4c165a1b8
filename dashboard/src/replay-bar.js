// The slider that replays a release, one frame to a notch. Its right end is the present.

import { button, h, redrawer, setAttributes, setText } from "./dom.js";
import { dateTime } from "./format.js";
import { showsNewest } from "./moment.js";
import { badge } from "./standing.js";
import { icon } from "./icons.js";

/** @param {(seq: number | null) => void} onSeek */
export function replayBar(onSeek) {
  /** @type {Frame[]} */
  let frames = [];
  let position = 0;
  let isDragging = false;

  const slider = h("input", {
    id: "replay",
    type: "range",
    min: 0,
    max: 0,
    "aria-label": "Replay",
  });
  const mode = h("span", { id: "mode" });
  const caption = h("p", { class: "clip muted" });
  const leave = button({ id: "live", class: "primary" }, () => {
    slider.focus({ preventScroll: true }); // This button is about to go.
    onSeek(null);
  });
  const element = h(
    "section",
    { class: "panel replay", "aria-label": "Replay", hidden: true },
    mode,
    button(
      { class: "quiet square", "aria-label": "Previous event" },
      () => seekTo(position - 1),
      icon("left"),
    ),
    slider,
    button(
      { class: "quiet square", "aria-label": "Next event" },
      () => seekTo(position + 1),
      icon("right"),
    ),
    h("div", { class: "replay-position" }, caption, leave),
  );

  const showMode = redrawer(
    mode,
    (/** @type {boolean} */ isReplaying, /** @type {boolean} */ isLive) => {
      if (isReplaying) return [badge({ label: "Replaying", icon: "rewind", tone: "amber" })];
      return [
        badge(
          isLive
            ? { label: "Live", icon: "dot", tone: "green" }
            : { label: "Ended", icon: "flag", tone: "grey" },
        ),
      ];
    },
  );

  /** @param {number} index */
  function seekTo(index) {
    onSeek(index >= Number(slider.max) ? null : (frames[Math.max(0, index)]?.seq ?? null));
  }

  function placeThumb() {
    // New frames would otherwise change the scale under the pointer.
    if (!isDragging) {
      slider.max = String(Math.max(0, frames.length - 1));
      slider.value = String(position);
    }
    slider.style.setProperty("--played", String(slider.valueAsNumber / Number(slider.max) || 0));
  }

  slider.addEventListener("input", () => seekTo(slider.valueAsNumber));
  // A replay of the newest event leaves the thumb nowhere to go, so no input event comes.
  slider.addEventListener("keydown", ({ key }) => {
    if ((key === "End" || key === "ArrowRight") && slider.value === slider.max) onSeek(null);
  });
  slider.addEventListener("pointerdown", () => {
    isDragging = true;
    const drag = new AbortController();
    const drop = () => {
      drag.abort();
      isDragging = false;
      setTimeout(placeThumb); // After the browser's own last move of the thumb.
    };
    for (const type of ["pointerup", "pointercancel"])
      addEventListener(type, drop, { signal: drag.signal });
  });

  return {
    element,

    /**
     * @param {View} view
     * @param {number | null} replayed
     */
    show(view, replayed) {
      frames = view.frames;
      position = replayed ?? frames.length - 1;
      element.hidden = frames.length === 0;
      if (element.hidden) return;

      const isReplaying = replayed !== null;
      const isLive = view.summary !== null && showsNewest(view);
      const { time, text } = frames[position];
      const spoken = `Event ${position + 1} of ${frames.length}, ${dateTime(time)}: ${text}`;
      placeThumb();
      setAttributes(slider, { "aria-valuetext": !isReplaying && isLive ? "Live" : spoken });
      setAttributes(element, { "data-replaying": isReplaying });
      showMode(isReplaying, isLive);
      setText(caption, isReplaying ? dateTime(time) : "Drag to replay this release");
      setText(leave, isLive ? "Back to live" : "To the end");
      leave.hidden = !isReplaying;
    },
  };
}
