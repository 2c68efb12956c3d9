/** The controls and containers that every page is made of. */

/** @import { Child } from "./dom.js" */
/** @import { IconName } from "./icons.js" */
import { element, refill, setAttribute } from "./dom.js";
import { icon } from "./icons.js";

/** @param {IconName | null} name @param {string} label @param {() => void} act */
export function button(name, label, act, classes = "") {
  const made = element("button", { type: "button", class: `button ${classes}` });
  made.addEventListener("click", act);
  relabel(made, name, label);
  return made;
}

/** @param {IconName} name @param {string} label @param {() => void} act */
export const iconButton = (name, label, act, classes = "") => button(name, label, act, `wordless ${classes}`);

/** @param {HTMLElement} target @param {IconName | null} name @param {string} label */
export function relabel(target, name, label) {
  const wordless = target.classList.contains("wordless");
  if (wordless) for (const attribute of ["aria-label", "title"]) setAttribute(target, attribute, label);
  refill(target, [name, label], () => [name && icon(name), !wordless && label]);
}

/**
 * A row of buttons of which one is pressed.
 * @template {string} Value
 * @param {string} label @param {[Value, string, IconName?][]} options @param {(value: Value) => void} choose
 */
export function segmented(label, options, choose) {
  const buttons = options.map(([value, text, name]) => {
    const made = button(name ?? null, text, () => choose(value));
    made.value = value;
    return made;
  });
  return {
    root: element("div", { class: "segmented", role: "group", "aria-label": label }, ...buttons),
    /** @param {Value} value */
    set(value) {
      for (const each of buttons) setAttribute(each, "aria-pressed", each.value === value);
    },
  };
}

/** @param {string} label @param {HTMLElement} control */
export function field(label, control) {
  control.setAttribute("aria-label", label);
  return element("label", "field", element("span", {}, label), control);
}

/** @param {HTMLSelectElement} select @param {[string | number, string][]} options @param {string | number} chosen */
export function setOptions(select, options, chosen) {
  refill(select, options, () => options.map(([value, text]) => element("option", { value }, text)));
  if (select.value !== String(chosen)) select.value = String(chosen);
}

/** @param {string} title @param {Child} aside What stands beside the title. @param {Child[]} children */
export const card = (title, aside, ...children) =>
  element(
    "section",
    { class: "card", "aria-label": title },
    element("header", {}, element("h2", {}, title), aside),
    ...children,
  );

/** @param {(string | null | false)[]} items */
export const facts = (...items) => items.filter(Boolean).join(" · ");

/** @param {string} colour */
export function swatch(colour) {
  const made = element("i", "swatch");
  made.style.background = colour;
  return made;
}

/** Text in which `backticks` mark code. @param {string} text */
export const prose = (text) => text.split("`").map((part, place) => (place % 2 ? element("code", {}, part) : part));

/** @param {Node} emblem @param {string} text A heading, and after its first line the detail. @param {Child[]} actions */
export function placard(emblem, text, ...actions) {
  const [heading, ...detail] = text.split("\n");
  return element(
    "div",
    "placard",
    emblem,
    element("h2", {}, ...prose(heading)),
    detail.length > 0 && element("p", {}, ...prose(detail.map((line) => line.trim()).join("\n"))),
    actions.length > 0 && element("div", "row", ...actions),
  );
}

export const orbs = (classes = "") => element("div", `orbs ${classes}`, element("i"), element("i"));

/** @param {string} text */
export function loading(text) {
  const made = placard(orbs("drifting"), text);
  made.setAttribute("role", "status");
  return made;
}

/** @param {string} text @param {Child[]} actions */
export function failure(text, ...actions) {
  const made = placard(icon("warning"), text, ...actions);
  made.setAttribute("role", "alert");
  return made;
}

export const linkToRuns = () => element("a", { class: "button", href: "#/" }, "All runs");
