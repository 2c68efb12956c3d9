/** A gamepad, read as the keys that it stands for. */

const DEAD_ZONE = 0.12;
const PUSHED = 0.5;
/** The d-pad's buttons in the standard layout. @type {Record<number, string>} */
const ARROWS = { 12: "ArrowUp", 13: "ArrowDown", 14: "ArrowLeft", 15: "ArrowRight" };

/** @param {number} button */
const codeOf = (button) => ARROWS[button] ?? (button === 0 ? "Space" : button <= 9 ? `Digit${button}` : "");

/** Return null if there is none. */
export function readGamepad() {
  // Browsers withhold gamepads from pages that are neither on localhost nor served over HTTPS.
  const pad = navigator.getGamepads?.().find((each) => each?.connected);
  if (!pad) return null;
  const axes = pad.axes.map((axis) => (Math.abs(axis) < DEAD_ZONE ? 0 : Math.round(100 * axis) / 100));
  const [across = 0, down = 0] = axes;
  const keys = pad.buttons.map(({ pressed }, button) => (pressed ? codeOf(button) : ""));
  if (Math.abs(across) > PUSHED) keys.push(across < 0 ? "ArrowLeft" : "ArrowRight");
  if (Math.abs(down) > PUSHED) keys.push(down < 0 ? "ArrowUp" : "ArrowDown");
  return { keys: keys.filter(Boolean), axes: axes.some(Boolean) ? axes : [] };
}
