/** Every run and dataset under the folder, kept up to date. */

/** @import { Home, RunDetail, RunSummary } from "../protocol.js" */
import { getHome, getRun, messageOf, poll } from "../api.js";
import { element, fill, refill, setShown, setText } from "../dom.js";
import { plural } from "../format.js";
import { icon } from "../icons.js";
import { seriesColour } from "../palette.js";
import { datasetLink } from "../routes.js";
import { card, facts, loading, orbs, placard } from "../widgets.js";
import { curvesCard } from "./curves.js";
import { checkpointsCard, settingsCard } from "./details.js";
import { runList } from "./list.js";

/** @typedef {{run: RunSummary, detail: RunDetail, colour: string}} Selected */

/** The place in the palette of each selected run. It outlives the page, so that coming back finds it as it was. */
const selection = /** @type {Map<string, number>} */ (new Map());
let visited = false;

/** @param {AbortSignal} signal */
export function runsPage(signal) {
  /** @type {Home | null} */
  let home = null;
  /** @type {Map<string, RunDetail>} */
  const details = new Map();

  const summary = element("p", "subtitle");
  const filter = element("input", {
    type: "search",
    placeholder: "Filter by name, task, status…",
    "aria-label": "Filter runs",
  });
  const search = element("label", { class: "search", hidden: true }, icon("search"), filter);
  const trouble = element("p", { class: "banner", role: "alert", hidden: true });
  const list = runList(select);
  const curves = curvesCard(signal);
  const checkpoints = checkpointsCard();
  const settings = settingsCard();
  const datasetLinks = element("ul", "dataset-links");
  const datasets = card("Datasets", null, datasetLinks);
  const comparison = element("div", "stack", curves.root, checkpoints.root, settings.root);
  const columns = element("div", "runs", element("div", "stack", list.root, datasets), comparison);
  const body = element("div", {}, loading("Looking for runs"));
  const nothing = placard(
    orbs(),
    "No runs here yet\nStart one with `oneiro train cartpole` and it will appear here as it trains.\n" +
      "For one that dreams, try `oneiro train catch-dreamer`.",
  );
  filter.addEventListener("input", render);

  /** @param {string} id @param {boolean} on */
  function select(id, on) {
    selection.delete(id);
    if (on) {
      let place = 0;
      while ([...selection.values()].includes(place)) place += 1;
      selection.set(id, place);
      fetchDetail(id).then(render);
    }
    render();
  }

  /** @param {string} id */
  async function fetchDetail(id) {
    if (home?.runs.find((run) => run.id === id)?.status === "damaged") return;
    try {
      details.set(id, await getRun(id));
    } catch {
      // The list says what is wrong with a run, and the banner what is wrong with the server.
    }
  }

  function render() {
    if (!home || signal.aborted) return;
    const { runs, folder, datasets: found } = home;
    const training = runs.filter(({ status }) => status === "running").length;
    setText(summary, facts(`${plural(runs.length, "run")} in ${folder}/`, training > 0 && `${training} training`));
    const content = runs.length + found.length > 0 ? columns : nothing;
    if (body.firstChild !== content) fill(body, content);
    for (const part of [search, list.root, comparison]) setShown(part, runs.length > 0);

    const colours = new Map([...selection].map(([id, place]) => [id, seriesColour(place)]));
    list.update(runs, colours, filter.value);
    const selected = [...colours].flatMap(([id, colour]) => {
      const run = runs.find((each) => each.id === id);
      const detail = details.get(id);
      return run && detail ? [{ run, detail, colour }] : [];
    });
    for (const part of [curves, checkpoints, settings]) part.update(selected);

    setShown(datasets, found.length > 0);
    refill(datasetLinks, found, () =>
      found.map(({ id, name }) =>
        element(
          "li",
          {},
          element("a", { href: datasetLink(id), title: id }, icon("layers"), element("span", {}, name)),
        ),
      ),
    );
  }

  poll(async () => {
    try {
      home = await getHome();
      setShown(trouble, false);
    } catch (error) {
      setText(trouble, messageOf(error).replace("\n", ". ").replaceAll("`", ""));
      setShown(trouble, true);
      return;
    }
    const { runs } = home;
    for (const id of selection.keys()) if (!runs.some((run) => run.id === id)) selection.delete(id);
    const [newest] = runs.filter(({ status }) => status !== "damaged").sort((a, b) => b.modified - a.modified);
    if (!visited && newest) {
      visited = true;
      selection.set(newest.id, 0);
    }
    render();
    await Promise.all([...selection.keys()].map(fetchDetail));
    render();
  }, signal);

  const heading = element("div", "heading", element("div", {}, element("h1", {}, "Runs"), summary), search);
  return element("div", {}, heading, trouble, body);
}
