/** Keyboard shortcuts, and the lists that show them. */

/** @import { Hello } from "../protocol.js" */
/** @import { Actions } from "./actions.js" */
import { element } from "../dom.js";
import { keycap, spokenFor } from "../keys.js";
import { iconButton } from "../widgets.js";
import { canDrive } from "./actions.js";

/** @typedef {{key: string, label: string, act: () => void, brief?: string, repeats?: boolean, when?: boolean}} Shortcut */

/** @param {Hello} hello @param {Actions} actions @param {() => void} help @returns {Shortcut[]} */
const shortcutsFor = (hello, actions, help) => [
  { key: "P", label: "Play or pause", brief: "play", act: actions.togglePlay },
  { key: ",", label: "Step back", brief: "back", act: actions.back, repeats: true },
  { key: ".", label: "Step forward", brief: "step", act: actions.step, repeats: true },
  { key: "-", label: "Slower", act: actions.slower },
  { key: "=", label: "Faster", act: actions.faster },
  {
    key: "T",
    label: "Take over, or hand back",
    brief: "take over",
    act: actions.toggleDriver,
    when: canDrive(hello),
  },
  { key: "M", label: "Real, dream or both", brief: "mode", act: actions.nextMode, when: hello.modes.length > 1 },
  { key: "G", label: "Sampled or greedy actions", act: actions.toggleGreedy, when: hello.has_agent },
  { key: "R", label: "Restart this episode", brief: "restart", act: actions.restart },
  { key: "N", label: "Start from a random seed", act: actions.newSeed },
  { key: "C", label: "Save a clip", act: actions.save },
  { key: "?", label: "Show these shortcuts", brief: "more", act: help },
];

/** @param {Hello} hello @param {Actions} actions @param {AbortSignal} signal */
export function shortcuts(hello, actions, signal) {
  const dialog = element("dialog", { "aria-label": "Keyboard shortcuts" });
  const open = () => dialog.showModal();
  const drives = new Set(hello.controls.flatMap(({ keys }) => keys));
  const all = shortcutsFor(hello, actions, open).filter(({ key, when = true }) => when && !drives.has(`Key${key}`));

  addEventListener(
    "keydown",
    (event) => {
      const shortcut = all.find(({ key }) => key === event.key.toUpperCase());
      if (!shortcut || spokenFor(event) || drives.has(event.code) || !actions.ready()) return;
      event.preventDefault();
      if (shortcut.repeats || !event.repeat) shortcut.act();
    },
    { signal },
  );

  const marks = [
    ["real", "real"],
    ["dream", "dreamt"],
    ["human", "driven by you"],
    ["ends", "episode end"],
  ];
  dialog.append(
    element(
      "header",
      {},
      element("h2", {}, "Keyboard shortcuts"),
      iconButton("cross", "Close", () => dialog.close(), "quiet"),
    ),
    element("ul", "shortcuts", ...all.map(({ key, label }) => element("li", {}, label, keycap(key)))),
    element("h2", {}, "On the timeline"),
    element("ul", "legend", ...marks.map(([name, label]) => element("li", {}, element("i", `swatch ${name}`), label))),
  );
  const briefs = all.filter(({ brief }) => brief).map(({ key, brief }) => element("li", {}, keycap(key), brief));
  return {
    dialog,
    open,
    strip: element("ul", { class: "strip needs-keyboard", "aria-label": "Shortcuts" }, ...briefs),
  };
}
