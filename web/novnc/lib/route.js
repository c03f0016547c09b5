// Where the console is. The whole route lives in the fragment, which never reaches a server:
// `#session=ID`, `#inbox`, `#replays&q=TEXT`, `#replay=ID&seq=N`, or nothing for the wall.

export function currentRoute() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * The link to a route. `true` is a name without a value; empty values are left out.
 * @param {Record<string, string | number | boolean | null | undefined>} fields
 */
export function linkTo(fields) {
  const parts = Object.entries(fields)
    .filter(([, value]) => value || value === 0)
    .map(([name, value]) => (value === true ? name : `${name}=${encodeURIComponent(`${value}`)}`));
  return `#${parts.join("&")}`;
}

/**
 * Changes the address without leaving the page or adding to the history.
 * @param {string} link
 */
export function replaceRoute(link) {
  history.replaceState(null, "", link);
}

/**
 * Removes a link's token from the address bar and the history entry, and returns it.
 * @returns {{token: string, remember: boolean} | null} `remember` is for other tabs and later visits
 */
export function takeTokenFromRoute() {
  const route = currentRoute();
  const token = route.get("token");
  if (token === null) return null;
  const remember = route.has("remember");
  route.delete("token");
  route.delete("remember");
  replaceRoute(linkTo(Object.fromEntries([...route].map(([key, value]) => [key, value || true]))));
  return token ? { token, remember } : null;
}
