// The fleet's entries, in order. An update redraws and moves only the entries that it changes,
// and a filter only hides them.

import { h, setText } from "./dom.js";
import { drawEntry } from "./fleet-entry.js";
import { number } from "./format.js";
import { knownStanding, STANDING_ORDER, STANDINGS } from "./standing.js";

/** Laying out hundreds of entries at once would delay the key that brought them back. */
const REVEAL_BATCH = 120;
const REVEAL_PAUSE_MS = 120;

/**
 * @typedef {object} Entry
 * @property {HTMLAnchorElement} link
 * @property {string} drawn The summary, as JSON.
 * @property {Standing} standing
 * @property {string} namespace
 * @property {string} order Holds nothing that changes within a standing, so cards keep their places.
 * @property {string} text What the filter searches.
 */

/**
 * @param {string} title
 * @param {string} layout
 */
function section(title, layout) {
  const count = h("span", { class: "muted" });
  const grid = h("div", { class: layout });
  const element = h("section", { hidden: true }, h("h2", {}, title, " ", count), grid);
  /** @type {Entry[]} */
  const entries = [];
  let nextBatch = 0;

  /** @param {HTMLElement[]} links */
  function reveal(links) {
    for (const link of links.splice(0, REVEAL_BATCH)) link.hidden = false;
    if (links.length > 0) nextBatch = setTimeout(reveal, REVEAL_PAUSE_MS, links);
  }

  /** @param {Entry} entry */
  function placeOf({ order }) {
    let [low, high] = [0, entries.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (entries[middle].order < order) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  return {
    element,

    /** @param {Entry} entry */
    insert(entry) {
      const place = placeOf(entry);
      grid.insertBefore(entry.link, entries[place]?.link ?? null);
      entries.splice(place, 0, entry);
    },

    /** @param {Entry} entry */
    remove(entry) {
      entries.splice(placeOf(entry), 1);
      entry.link.remove();
    },

    /** @param {(entry: Entry) => boolean} isShown */
    filter(isShown) {
      let shown = 0;
      /** @type {HTMLElement[]} */
      const returning = [];
      for (const entry of entries) {
        const isWanted = isShown(entry);
        if (isWanted) shown += 1;
        if (isWanted && entry.link.hidden) returning.push(entry.link);
        else entry.link.toggleAttribute("hidden", !isWanted);
      }
      clearTimeout(nextBatch);
      reveal(returning);
      setText(count, number(shown));
      element.toggleAttribute("hidden", shown === 0);
      return shown;
    },
  };
}

/** @param {Summary} summary */
function idOf({ namespace, kind, name }) {
  return `${namespace}/${kind.toLowerCase()}/${name}`;
}

export function fleetList() {
  const sections = {
    active: section("Needing attention or moving", "cards"),
    settled: section("Settled", "tiles"),
  };
  /** @type {Map<string, Entry>} */
  const entries = new Map();

  /** @param {Entry} entry */
  const sectionOf = (entry) =>
    STANDINGS[entry.standing].group === "settled" ? sections.settled : sections.active;

  /** @param {Summary} summary */
  function put(summary) {
    const id = idOf(summary);
    const old = entries.get(id);
    const drawn = JSON.stringify(summary);
    if (old?.drawn === drawn) return;

    const { namespace, name, workload, message, revision } = summary;
    const standing = knownStanding(summary.standing);
    const link = old?.link ?? h("a", { "data-id": id });
    const order = `${STANDING_ORDER.indexOf(standing)} ${namespace} ${name} ${id}`;
    const text = [
      id,
      `${namespace}/${name}`,
      workload,
      message,
      revision,
      STANDINGS[standing].label,
    ]
      .join(" ")
      .toLowerCase();
    const entry = { link, drawn, standing, namespace, order, text };
    drawEntry(link, summary);

    if (old?.order === order) {
      Object.assign(old, entry);
    } else {
      remove(id);
      entries.set(id, entry);
      sectionOf(entry).insert(entry);
    }
  }

  /** @param {string} id */
  function remove(id) {
    const entry = entries.get(id);
    if (entry) sectionOf(entry).remove(entry);
    entries.delete(id);
  }

  return {
    element: h(
      "div",
      { class: "fleet-list" },
      ...Object.values(sections).map((part) => part.element),
    ),

    /** @param {FleetUpdate} update */
    apply({ reset, changed, removed }) {
      if (reset) {
        const kept = new Set(changed.map(idOf));
        [...entries.keys()].filter((id) => !kept.has(id)).forEach(remove);
      }
      removed.forEach(remove);
      changed.forEach(put);
    },

    /**
     * The counts leave out the filter by standing, as they are what it is chosen from.
     * @param {FleetRoute} route
     */
    filter({ q, standing, namespace }) {
      const words = q.toLowerCase().split(/\s+/).filter(Boolean);
      /** @type {Map<Standing, number>} */
      const counts = new Map();
      /** @type {Set<string>} */
      const namespaces = new Set();

      /** @param {Entry} entry */
      function isShown(entry) {
        namespaces.add(entry.namespace);
        if (namespace && entry.namespace !== namespace) return false;
        if (!words.every((word) => entry.text.includes(word))) return false;
        counts.set(entry.standing, (counts.get(entry.standing) ?? 0) + 1);
        return !standing || entry.standing === standing;
      }

      const shown = Object.values(sections).reduce((sum, part) => sum + part.filter(isShown), 0);
      return { counts, namespaces, shown, total: entries.size };
    },
  };
}
