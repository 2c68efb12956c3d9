/** Passing messages in the corner. */

/** @import { Child } from "./dom.js" */
import { element, find } from "./dom.js";
import { iconButton, prose } from "./widgets.js";

const MOST = 3;
const MILLISECONDS = 7000;

/** One with links stays until it is dismissed. @param {string} text @param {{bad?: boolean, links?: Child[]}} options */
export function toast(text, { bad = false, links = [] } = {}) {
  const shelf = find("#toasts");
  const made = element("div", bad ? "toast bad" : "toast", element("p", {}, ...prose(text)), ...links);
  made.append(iconButton("cross", "Dismiss", () => made.remove(), "quiet"));
  shelf.append(made);
  if (shelf.childElementCount > MOST) shelf.firstElementChild?.remove();
  if (links.length === 0) setTimeout(() => made.remove(), MILLISECONDS);
}
