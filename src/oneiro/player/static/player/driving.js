/** Taking the controls, by keyboard, gamepad or touch. */

/** @import { Control, Hello, Send, State } from "../protocol.js" */
/** @import { Actions } from "./actions.js" */
/** @import { Part } from "./screen.js" */
import { element, setAttribute, setShown, setText } from "../dom.js";
import { keycap, spokenFor } from "../keys.js";
import { button, relabel } from "../widgets.js";
import { canDrive } from "./actions.js";
import { readGamepad } from "./gamepad.js";

const GAMEPAD_MILLISECONDS = 8;

/** A button that holds a control's keys for as long as it is held. @param {Control} control @param {(held: boolean) => void} hold */
function controlButton({ keys, label }, hold) {
  const root = element("button", { type: "button", class: "button control" }, ...keys.map(keycap), label);
  root.addEventListener("pointerdown", (event) => {
    root.setPointerCapture(event.pointerId);
    hold(true);
  });
  root.addEventListener("keydown", ({ key }) => key === "Enter" && hold(true));
  root.addEventListener("keyup", ({ key }) => key === "Enter" && hold(false));
  root.addEventListener("lostpointercapture", () => hold(false));
  root.addEventListener("focusout", () => root.matches(":active") || hold(false));
  root.addEventListener("contextmenu", (event) => event.preventDefault());
  return root;
}

/** A chord needs no button if each of its keys has one. @param {Control[]} controls */
function essential(controls) {
  const alone = new Set(controls.flatMap(({ keys }) => (keys.length === 1 ? keys : [])));
  return controls.filter(({ keys }) => keys.length === 1 || keys.some((code) => !alone.has(code)));
}

/** @param {Hello} hello @param {State} state */
function situation({ world, waits }, { human, mode, playing, cursor, last }) {
  if (!human) return world === "recordings" && mode !== "dream" ? "A recording is playing." : "The agent is driving.";
  if (cursor < last) return "Looking back.";
  if (!playing) return "Press one of the keys to go on.";
  return waits ? "The world moves while you hold a key." : "You are driving.";
}

/** @param {Hello} hello @param {Actions} actions @param {Send} send @param {AbortSignal} signal @returns {Part} */
export function driving(hello, actions, send, signal) {
  const codes = new Set(hello.controls.flatMap(({ keys }) => keys));
  /** @type {Set<string>} */
  const typed = new Set();
  /** @type {Set<Control>} */
  const touched = new Set();
  let human = false;
  let sent = JSON.stringify({ keys: [], axes: [] });
  let pressed = 0;
  let polling = 0;

  const buttons = essential(hello.controls).map((control) => {
    const root = controlButton(control, (held) => {
      touched[held ? "add" : "delete"](control);
      report();
    });
    return { control, root };
  });

  function report() {
    const pad = human && document.hasFocus() ? readGamepad() : null;
    const held = new Set([...typed, ...[...touched].flatMap(({ keys }) => keys), ...(pad?.keys ?? [])]);
    const input = { keys: [...held].filter((code) => codes.has(code)).sort(), axes: pad?.axes ?? [] };
    if (JSON.stringify(input) === sent) return;
    sent = JSON.stringify(input);
    send({ type: "input", ...input });
    if (input.keys.length > pressed) actions.goOn();
    pressed = input.keys.length;
    for (const { control, root } of buttons)
      root.classList.toggle(
        "held",
        control.keys.every((code) => held.has(code)),
      );
  }

  function release() {
    typed.clear();
    touched.clear();
    report();
  }

  // A gamepad sends no events for its buttons.
  function watchGamepad() {
    clearInterval(polling);
    if (human && !signal.aborted && readGamepad()) polling = setInterval(report, GAMEPAD_MILLISECONDS);
    report();
  }

  /** @param {KeyboardEvent} event */
  function press(event) {
    const adjusting = event.target instanceof Element && event.target.matches("input, select");
    if (!human || !codes.has(event.code) || adjusting || spokenFor(event)) return;
    event.preventDefault();
    typed.add(event.code);
    report();
  }

  /** @param {KeyboardEvent} event */
  function lift(event) {
    if (!typed.delete(event.code)) return;
    event.preventDefault();
    report();
  }

  addEventListener("keydown", press, { signal });
  addEventListener("keyup", lift, { signal });
  addEventListener("blur", release, { signal });
  addEventListener("gamepadconnected", watchGamepad, { signal });
  addEventListener("gamepaddisconnected", watchGamepad, { signal });
  signal.addEventListener("abort", () => clearInterval(polling));

  const toggle = button("gamepad", "Take over", actions.toggleDriver, "takeover");
  const note = element("p", "hint");
  const pad = element("div", "row controls", ...buttons.map(({ root }) => root));
  const root = element(
    "section",
    { class: "card driving", "aria-label": "Controls", hidden: !canDrive(hello) },
    element("div", "row", toggle, note),
    pad,
  );

  return {
    root,
    update({ view: { state } }) {
      if (state.human !== human) {
        human = state.human;
        release();
        watchGamepad();
      }
      const isPast = state.cursor < state.last;
      const offer = hello.world === "recordings" ? "Drive the dream" : "Take over";
      setShown(toggle, hello.has_agent || !human || isPast);
      relabel(toggle, "gamepad", human ? (isPast ? "Go on from here" : "Hand back") : offer);
      setAttribute(root, "data-human", human);
      for (const each of buttons) each.root.toggleAttribute("disabled", !human);
      setText(note, situation(hello, state));
    },
  };
}
