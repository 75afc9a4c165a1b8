// The theme follows the system until the user chooses one.

import { button } from "./dom.js";
import { icon } from "./icons.js";
import { recall, remember } from "./storage.js";

const KEY = "tranche.theme";

export function themeToggle() {
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
  const isDark = () => (recall(KEY) ? recall(KEY) === "dark" : systemIsDark.matches);
  const toggle = button({ id: "theme", class: "quiet square" }, flip, icon("moon"));

  function flip() {
    remember(KEY, isDark() ? "light" : "dark");
    apply();
  }

  function apply() {
    document.documentElement.dataset.theme = isDark() ? "dark" : "light";
    toggle.title = `Switch to the ${isDark() ? "light" : "dark"} theme`;
    toggle.setAttribute("aria-label", toggle.title);
  }

  systemIsDark.addEventListener("change", apply);
  apply();
  return toggle;
}
