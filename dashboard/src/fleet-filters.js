// The controls that narrow the fleet: text, namespace, and the counts by standing.

import { button, h, redrawer, setAttributes, setText } from "./dom.js";
import { number } from "./format.js";
import { icon } from "./icons.js";
import { STANDING_ORDER, STANDINGS } from "./standing.js";

/** @param {(change: Partial<FleetRoute>) => void} onChange */
export function fleetFilters(onChange) {
  let chosen = "";

  const text = h("input", {
    id: "filter",
    type: "search",
    placeholder: "Filter",
    autocomplete: "off",
    spellcheck: "false",
    "aria-label": "Filter rollouts",
    "aria-keyshortcuts": "/",
  });
  text.addEventListener("input", () => onChange({ q: text.value }));

  const namespace = h("select", { id: "namespace", "aria-label": "Namespace" });
  namespace.addEventListener("change", () => onChange({ namespace: namespace.value }));
  const showNamespaces = redrawer(namespace, (/** @type {string[]} */ names) => [
    new Option("All namespaces", ""),
    ...names.map((name) => new Option(name, name)),
  ]);

  const counters = STANDING_ORDER.map((standing) => {
    const look = STANDINGS[standing];
    const count = h("b");
    const toggle = button(
      { class: "counter", "data-filter": standing, "data-tone": look.tone },
      () => onChange({ standing: chosen === standing ? "" : standing }),
      count,
      h("span", {}, icon(look.icon), look.label),
    );
    return { standing, count, toggle };
  });

  return {
    search: h(
      "div",
      { class: "search", role: "search" },
      h("label", {}, icon("search"), text, h("kbd", { "aria-hidden": "true" }, "/")),
      namespace,
    ),
    counters: h(
      "div",
      { class: "counters", role: "group", "aria-label": "Filter by standing" },
      ...counters.map(({ toggle }) => toggle),
    ),

    /** @param {KeyboardEvent} event */
    focusOnSlash(event) {
      if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target === text) return;
      event.preventDefault();
      text.focus();
      text.select();
    },

    /**
     * @param {FleetRoute} route
     * @param {Map<Standing, number>} counts
     * @param {Set<string>} namespaces
     */
    show(route, counts, namespaces) {
      chosen = route.standing;
      if (text.value !== route.q) text.value = route.q;
      showNamespaces([...new Set([...namespaces, route.namespace])].filter(Boolean).sort());
      if (namespace.value !== route.namespace) namespace.value = route.namespace;
      for (const { standing, count, toggle } of counters) {
        setText(count, number(counts.get(standing) ?? 0));
        setAttributes(toggle, {
          "aria-pressed": String(standing === chosen),
          "data-none": !counts.has(standing),
        });
      }
    },
  };
}
