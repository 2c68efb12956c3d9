/** The run's name, the choice of checkpoint, and the buttons that save and record. */

/** @import { Hello } from "../protocol.js" */
/** @import { Actions } from "./actions.js" */
/** @import { Part } from "./screen.js" */
import { getRun } from "../api.js";
import { element, setAttribute } from "../dom.js";
import { count } from "../format.js";
import { playerLink } from "../routes.js";
import { button, facts, field, iconButton, relabel, setOptions } from "../widgets.js";

const CLIP_STEPS = [50, 200, 500, 2000];

/** @param {string} id @param {number} open */
function checkpointMenu(id, open) {
  const menu = element("select");
  /** @param {number[]} steps @param {number | null} best */
  function list(steps, best) {
    const all = [...new Set([...steps, open])].sort((a, b) => a - b);
    setOptions(
      menu,
      all.map((step) => [step, step === best ? `${count(step)} (best)` : count(step)]),
      open,
    );
  }
  list([], null);
  getRun(id).then(
    ({ checkpoints, best }) => list(checkpoints, best),
    () => menu.toggleAttribute("disabled", true),
  );
  menu.addEventListener("change", () => location.assign(playerLink(id, menu.value)));
  return field("Checkpoint", menu);
}

/** @param {string} id @param {Hello} hello @param {Actions} actions @param {() => void} showShortcuts @returns {Part} */
export function heading(id, hello, actions, showShortcuts) {
  document.title = `${hello.name} · oneiro`;
  const length = element("select", { "aria-label": "Steps to save" });
  setOptions(
    length,
    CLIP_STEPS.map((steps) => [steps, `last ${count(steps)}`]),
    actions.clipSteps(),
  );
  length.addEventListener("change", () => actions.setClipSteps(Number(length.value)));
  const record = button("record", "Record", actions.toggleRecording, "record");
  record.title = "Play episodes yourself and keep them as a dataset";
  const about = facts(hello.algorithm, hello.env, hello.world === "recordings" && "replaying its recordings");
  const tools = element(
    "div",
    "row",
    checkpointMenu(id, hello.checkpoint),
    element("div", "joined", button("save", "Save", actions.save), length),
    hello.can_record && record,
    iconButton("keyboard", "Keyboard shortcuts", showShortcuts, "needs-keyboard"),
  );
  return {
    root: element(
      "div",
      "heading",
      element("div", {}, element("h1", {}, hello.name), element("p", "subtitle", about)),
      tools,
    ),
    update({ view: { state } }) {
      relabel(record, "record", state.recording ? `Stop recording (${count(state.recorded)} kept)` : "Record");
      setAttribute(record, "data-on", state.recording);
    },
  };
}
