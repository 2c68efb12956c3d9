/** A dataset: what it holds, its episodes a page at a time, and one of them open. */

/** @import { Dataset, EpisodeSummary, Shapes } from "../protocol.js" */
import { getDataset, getEpisode, messageOf } from "../api.js";
import { element, fill, setAttribute, setText } from "../dom.js";
import { count, figure, plural } from "../format.js";
import { card, facts, failure, iconButton, linkToRuns, loading, orbs, placard } from "../widgets.js";
import { episodeViewer } from "./episode.js";

const PAGE = 50;

/** @param {string} title @param {Shapes} shapes */
function shapeRows(title, shapes) {
  const rows = Object.entries(shapes).map(([key, { shape, dtype }]) =>
    element("tr", {}, element("th", { scope: "row" }, key), element("td", {}, `${dtype}[${shape.join(", ")}]`)),
  );
  if (rows.length === 0) return [];
  return [element("thead", {}, element("tr", {}, element("th", { colspan: 2 }, title))), element("tbody", {}, ...rows)];
}

/** @param {EpisodeSummary} episode */
function episodeButton({ index, steps, return: total, end, instruction, label, error }) {
  const about = error ?? facts(steps !== null && plural(steps, "step"), end, label, instruction);
  return element(
    "button",
    { type: "button", class: error ? "episode damaged" : "episode", value: index, title: about },
    element("b", {}, `Episode ${index}`),
    element("span", "figure", total === null ? "" : `return ${figure(total)}`),
    element("small", {}, about),
  );
}

/** @param {Dataset} dataset @param {AbortSignal} signal */
function browser(dataset, signal) {
  const list = element("div", "episodes");
  const viewer = element("div", "viewer");
  const place = element("span", "hint figure");
  const earlier = iconButton("left", "Earlier episodes", () => turn(offset - PAGE), "quiet small");
  const later = iconButton("right", "Later episodes", () => turn(offset + PAGE), "quiet small");
  let offset = 0;
  let chosen = 0;
  let viewing = new AbortController();

  function markChosen() {
    for (const each of list.querySelectorAll("button"))
      setAttribute(each, "aria-current", Number(each.value) === chosen);
  }

  /** @param {EpisodeSummary} summary */
  async function open({ index, error }) {
    viewing.abort();
    viewing = new AbortController();
    const until = AbortSignal.any([signal, viewing.signal]);
    chosen = index;
    markChosen();
    viewer.setAttribute("aria-busy", "true");
    const content = error
      ? failure(error)
      : await getEpisode(dataset.id, index).then(
          (episode) => (until.aborted ? null : episodeViewer(dataset, index, episode, until)),
          (problem) => failure(messageOf(problem)),
        );
    if (until.aborted) return;
    viewer.removeAttribute("aria-busy");
    fill(viewer, content);
  }

  /** @param {EpisodeSummary[]} page */
  function showPage(page) {
    const buttons = page.map((episode) => {
      const made = episodeButton(episode);
      made.addEventListener("click", () => open(episode));
      return made;
    });
    fill(list, ...buttons);
    list.scrollTop = 0;
    markChosen();
    setText(place, `${count(offset)}–${count(offset + page.length - 1)}`);
    earlier.disabled = offset === 0;
    later.disabled = offset + PAGE >= dataset.episodes;
  }

  /** @param {number} to */
  async function turn(to) {
    try {
      const { page } = await getDataset(dataset.id, to);
      offset = to;
      showPage(page);
    } catch (error) {
      fill(list, failure(messageOf(error)));
    }
  }

  if (dataset.page.length === 0) return placard(orbs(), "This dataset has no episodes yet");
  showPage(dataset.page);
  fill(viewer, loading("Opening the first episode"));
  open(dataset.page[0]);
  const pager = dataset.episodes > PAGE && element("div", "row tight", earlier, place, later);
  const shapes = [...shapeRows("Observations", dataset.observations), ...shapeRows("Actions", dataset.actions)];
  const side = element(
    "div",
    "stack",
    card("Episodes", pager, list),
    card("Contents", null, element("table", "settings shapes", ...shapes)),
  );
  return element("div", "dataset", side, viewer);
}

/** @param {string} id @param {AbortSignal} signal */
export function datasetPage(id, signal) {
  const root = element("div", {}, loading("Opening the dataset"));
  getDataset(id, 0).then(
    (dataset) => {
      if (signal.aborted) return;
      const { name, format, episodes, fps, env } = dataset;
      document.title = `${name} · oneiro`;
      const about = facts(format, plural(episodes, "episode"), env, fps !== null && `${figure(fps)} frames a second`);
      const title = element("div", {}, element("h1", {}, name), element("p", "subtitle", about));
      fill(root, element("div", "heading", title), browser(dataset, signal));
    },
    (error) => fill(root, failure(messageOf(error), linkToRuns())),
  );
  return root;
}
