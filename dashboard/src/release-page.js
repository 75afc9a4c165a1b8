// One release of one object, live or replayed.

import { banner } from "./banner.js";
import { commands } from "./commands.js";
import { h } from "./dom.js";
import { factsPanel } from "./facts-panel.js";
import { frameIndex, momentOf, showsNewest } from "./moment.js";
import { plot } from "./plot.js";
import { releaseHeading } from "./release-heading.js";
import { replayBar } from "./replay-bar.js";
import { addressOf, objectPath, rewriteAddress } from "./route.js";
import { statePanel } from "./state-panel.js";
import { timeline } from "./timeline.js";
import { whyPanel } from "./why-panel.js";

/**
 * @param {ReleaseRoute} route
 * @param {Follow} follow
 * @returns {Page}
 */
export function releasePage(route, follow) {
  const object = objectPath(route);
  /** @type {View | null} */
  let view = null;
  let stream = { path: "", close() {} };

  const trouble = banner("trouble");
  const heading = releaseHeading(route, (release) => {
    location.hash = addressOf({ ...route, release, at: null });
  });
  const steering = commands(object, `${route.namespace}/${route.name}`);
  const why = whyPanel(steering.element);
  const replay = replayBar(seek);
  const state = statePanel();
  const chart = plot(seek);
  const events = timeline(seek);
  const facts = factsPanel();
  const body = h(
    "div",
    { class: "release-body", hidden: true },
    h("div", { class: "column" }, state.element, chart.element),
    h("div", { class: "column" }, events.element, facts.element),
  );

  /** @param {number | null} at A frame's seq, or null to leave the replay. */
  function seek(at) {
    if (!view) return;
    // A replay names its release, so that its address still holds after the next one starts.
    const release = at === null && showsNewest(view) ? null : (view.release?.number ?? null);
    go({ ...route, release, at });
    rewriteAddress(route);
  }

  /** @param {ReleaseRoute} next */
  function go(next) {
    route = next;
    const path = `rollouts/${object}${route.release === null ? "" : `?release=${route.release}`}`;
    if (path !== stream.path) {
      stream.close();
      stream = { path, close: follow(path, receive) };
    }
    showMoment();
  }

  /** @param {Line} line */
  function receive(line) {
    if (line.type !== "view") return;
    view = line;
    // The present state would pass for that of a release which is not on record.
    const isUnknown = route.release !== null && !view.release && !view.trouble;
    body.hidden = isUnknown || (!view.summary && view.frames.length === 0);
    trouble.show(view.trouble);
    heading.show(view, route.release);
    why.show(view, route.release);
    facts.show(view.release);
    events.show(view.frames);
    chart.show(view);
    showMoment();
  }

  function showMoment() {
    if (!view) return;
    // Until the stream of another release has answered, the view is not the one asked for.
    const isAskedFor = route.release === null || route.release === view.release?.number;
    const replayed =
      route.at === null || view.frames.length === 0 ? null : frameIndex(view.frames, route.at);
    steering.show(view, isAskedFor && showsNewest(view), route.at !== null);
    replay.show(view, replayed);
    state.show(view.steps, momentOf(view, replayed), replayed !== null);
    chart.mark(replayed);
    events.mark(replayed);
  }

  document.title = `${route.name} · ${route.namespace} · Tranche`;
  go(route);

  return {
    element: h(
      "div",
      { class: "release" },
      trouble.element,
      heading.element,
      why.element,
      replay.element,
      body,
    ),
    accept(next) {
      if (next.page !== "release" || objectPath(next) !== object) return false;
      go(next);
      return true;
    },
    close() {
      stream.close();
      chart.close();
    },
  };
}
