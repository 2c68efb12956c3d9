/** What the agent would do: a probability for each choice, or a spread for each continuous action. */

/** @import { Action, Hello } from "../protocol.js" */
/** @import { Moment, Part } from "./screen.js" */
import { element, refill, setShown, setText } from "../dom.js";
import { clamp, figure, percent } from "../format.js";
import { meter } from "../meter.js";
import { card } from "../widgets.js";

/** @param {number} value */
const along = (value) => clamp((value + 1) / 2, 0, 1);

/** @param {string} label */
function actionLine(label) {
  const bar = meter();
  const mark = element("b", { class: "taken", hidden: true });
  const text = element("span", "figure");
  bar.root.append(mark);
  const root = element("li", {}, element("span", { class: "label", title: label }, label), bar.root, text);
  return {
    root,
    /** @param {Action} action */
    update(action) {
      if ("probability" in action) {
        root.classList.toggle("chosen", action.chosen);
        bar.set(0, action.probability);
        setText(text, action.q === undefined ? percent(action.probability) : figure(action.q));
        return;
      }
      const spread = action.std ?? 0;
      bar.set(along(action.mean - spread), along(action.mean + spread));
      setShown(mark, action.taken !== null);
      mark.style.left = `${100 * along(action.taken ?? 0)}%`;
      setText(text, figure(action.taken ?? action.mean));
    },
  };
}

/** @param {Hello} hello @returns {Part[]} */
export function policyPanel(hello) {
  if (!hello.panels.includes("actions")) return [];
  const list = element("ul", "shares");
  const note = element("p", "hint");
  const root = card("Actions", note, list);
  root.classList.add("wide");
  /** @type {ReturnType<typeof actionLine>[]} */
  let lines = [];

  /** @param {Moment} moment */
  function update({ view: { actions } }) {
    // An episode's final row has no action. Keeping the bars stops the panels below from jumping.
    list.classList.toggle("stale", !actions);
    if (!actions) return;
    const labels = actions.map(({ label }) => label);
    refill(list, labels, () => {
      lines = labels.map(actionLine);
      return lines.map((line) => line.root);
    });
    for (const [place, action] of actions.entries()) lines[place].update(action);
    const continuous = actions.some((action) => "mean" in action);
    const valued = actions.some((action) => "q" in action) ? ", and the figures are Q values" : "";
    const choice = `The solid bar is the one chosen${valued}`;
    setText(note, continuous ? "Mean ± one deviation on −1 to 1, and the action taken" : choice);
  }
  return [{ root, update }];
}
