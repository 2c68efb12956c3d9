/** Light and dark: the system's choice, unless the person has made the other one. */

import { iconButton, relabel } from "./widgets.js";

const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;

const isDark = () => (root.style.colorScheme ? root.style.colorScheme === "dark" : system.matches);

/** Return the button that changes the theme. */
export function themeToggle() {
  const toggle = iconButton("moon", "", () => {
    const dark = !isDark();
    root.style.colorScheme = dark === system.matches ? "" : dark ? "dark" : "light";
    try {
      localStorage.setItem("oneiro-theme", root.style.colorScheme);
    } catch {
      // Without storage, the choice lasts as long as the page.
    }
    describe();
  });
  function describe() {
    relabel(toggle, isDark() ? "sun" : "moon", isDark() ? "Use the light theme" : "Use the dark theme");
  }
  system.addEventListener("change", describe);
  describe();
  return toggle;
}
