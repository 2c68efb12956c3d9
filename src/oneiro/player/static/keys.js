/** Naming keys, and telling when one is not ours to take. */

import { element } from "./dom.js";

/** @type {Record<string, string>} */
const CAPS = { ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓" };

/** @param {string} code A `KeyboardEvent.code`, or the character itself. */
export const keycap = (code) => element("kbd", {}, CAPS[code] ?? code.replace(/^(Key|Digit)/, ""));

/** Whether a key is the browser's, or is being typed into something. @param {KeyboardEvent} event */
export const spokenFor = ({ ctrlKey, metaKey, altKey, target }) =>
  ctrlKey ||
  metaKey ||
  altKey ||
  (target instanceof Element && target.closest("input:not([type=range]), dialog") !== null);
