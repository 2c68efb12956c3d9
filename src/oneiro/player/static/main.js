/** Show the page that the address names. */

import { getHome } from "./api.js";
import { datasetPage } from "./dataset/page.js";
import { find } from "./dom.js";
import { playerPage } from "./player/page.js";
import { currentRoute, datasetLink, playerLink } from "./routes.js";
import { runsPage } from "./runs/page.js";
import { themeToggle } from "./theme.js";

const main = find("main");
let visit = new AbortController();

function show() {
  visit.abort();
  visit = new AbortController();
  const { page, query } = currentRoute();
  const id = query.get("id") ?? "";
  const place = page === "play" ? "Player" : page === "dataset" ? "Dataset" : "";
  find("#place").textContent = place;
  document.title = `${place || "Runs"} · oneiro`;
  if (page === "play") main.replaceChildren(playerPage(id, query.get("checkpoint") ?? "best", visit.signal));
  else if (page === "dataset") main.replaceChildren(datasetPage(id, visit.signal));
  else main.replaceChildren(runsPage(visit.signal));
}

async function start() {
  find(".masthead").append(themeToggle());
  if (!location.hash) {
    const open = (await getHome().catch(() => null))?.open;
    const link = !open ? "#/" : open.kind === "run" ? playerLink(open.id) : datasetLink(open.id);
    if (!location.hash) history.replaceState(null, "", link);
  }
  addEventListener("hashchange", () => {
    show();
    scrollTo(0, 0);
    main.focus({ preventScroll: true });
  });
  show();
}

start();
