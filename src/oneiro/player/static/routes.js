/** The addresses of the pages. */

/** @param {string} id @param {string | number} checkpoint */
export const playerLink = (id, checkpoint = "best") =>
  `#/play?${new URLSearchParams({ id, checkpoint: String(checkpoint) })}`;

/** @param {string} id */
export const datasetLink = (id) => `#/dataset?${new URLSearchParams({ id })}`;

export function currentRoute() {
  const [page, ...query] = location.hash.slice(2).split("?");
  return { page, query: new URLSearchParams(query.join("?")) };
}
