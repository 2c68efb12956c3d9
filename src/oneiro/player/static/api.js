/** Requests to the server. A failure's message has the cause on its first line and the fix after it. */

/** @import { Dataset, Episode, Home, RunDetail } from "./protocol.js" */
/** @typedef {Record<string, string | number>} Query */

const POLL_MILLISECONDS = 2000;

/** @param {string} path @param {Query} query */
export function address(path, query = {}) {
  const url = new URL(path, document.baseURI);
  for (const [name, value] of Object.entries(query)) url.searchParams.set(name, String(value));
  return url.href;
}

/** @param {string} path @param {Query} query */
async function request(path, query = {}) {
  const response = await fetch(address(path, query)).catch(() => {
    throw new Error("The server does not answer\nIs `oneiro play` still running?");
  });
  if (response.ok) return response;
  const failure = await response.json().catch(() => null);
  throw new Error(failure?.error ?? `The server answered ${response.status} ${response.statusText}`);
}

/** @returns {Promise<Home>} */
export const getHome = async () => (await request("api/home")).json();

/** @param {string} id @returns {Promise<RunDetail>} */
export const getRun = async (id) => (await request("api/run", { id })).json();

/** @param {string} id @param {number} offset @returns {Promise<Dataset>} */
export const getDataset = async (id, offset) => (await request("api/dataset", { id, offset })).json();

/** @param {string} id @param {number} index @returns {Promise<Episode>} */
export const getEpisode = async (id, index) => (await request("api/episode", { id, index })).json();

/** @param {{id: string, index: number, camera: string, row: number}} query */
export const getFrame = async (query) => (await request("api/frame", query)).blob();

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/**
 * Call `refresh` now, and again and again while the page is visible. Calls never overlap.
 * @param {() => Promise<void>} refresh @param {AbortSignal} signal
 */
export async function poll(refresh, signal) {
  await refresh();
  while (!signal.aborted) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
    if (!signal.aborted && !document.hidden) await refresh();
  }
}
