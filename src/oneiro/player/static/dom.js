/** Building and updating elements. Strings only ever become text, so nothing from a run can become markup. */

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, string | number | boolean>} attributes A string gives the classes.
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  const entries = Object.entries(typeof attributes === "string" ? { class: attributes } : attributes);
  for (const [name, value] of entries) {
    if (value !== false) made.setAttribute(name, value === true ? "" : String(value));
  }
  fill(made, ...children);
  return made;
}

/** @param {string} tag @param {Record<string, string>} attributes @param {Node[]} children */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** @param {Element} parent @param {Child[]} children */
export function fill(parent, ...children) {
  parent.replaceChildren(.../** @type {(Node | string)[]} */ (children.filter(Boolean)));
}

/** @param {string} selector */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

// Writing an unchanged value still costs a layout or a paint, and these run many times a second.

/** @param {Element} target @param {string} text */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** @param {Element} target @param {string} name @param {string | number | boolean} value */
export function setAttribute(target, name, value) {
  if (target.getAttribute(name) !== String(value)) target.setAttribute(name, String(value));
}

/** @param {Element} target @param {unknown} shown */
export function setShown(target, shown) {
  target.toggleAttribute("hidden", !shown);
}

/** @type {WeakMap<Element, string>} */
const builtFrom = new WeakMap();

/**
 * Refill an element only if what it shows has changed, so that polling disturbs neither focus nor selection.
 * @param {Element} target @param {unknown} content @param {() => Child[]} build
 */
export function refill(target, content, build) {
  const key = JSON.stringify(content);
  if (builtFrom.get(target) === key) return;
  builtFrom.set(target, key);
  fill(target, ...build());
}
