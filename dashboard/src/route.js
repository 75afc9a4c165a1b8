// All view state lives in the address's fragment.

/** Browsers limit how often the address may be rewritten, and a slider is faster than that. */
const REWRITE_INTERVAL_MS = 150;

/** @param {string} fragment */
export function splitFragment(fragment) {
  const [path, ...query] = fragment.replace(/^#/, "").split("?");
  return { path: path || "/", query: new URLSearchParams(query.join("?")) };
}

/**
 * @param {string} fragment
 * @returns {Route | null}
 */
export function parseRoute(fragment) {
  const { path, query } = splitFragment(fragment);
  if (path === "/") {
    return {
      page: "fleet",
      q: query.get("q") ?? "",
      standing: query.get("standing") ?? "",
      namespace: query.get("namespace") ?? "",
    };
  }
  const match = /^\/([^/.]+)\/(rollout|canary)\/([^/.][^/]*)\/?$/.exec(path);
  if (!match) return null;
  try {
    const [namespace, kind, name] = match.slice(1).map(decodeURIComponent);
    const release = wholeNumber(query.get("release"));
    return { page: "release", namespace, kind, name, release, at: wholeNumber(query.get("at")) };
  } catch {
    return null;
  }
}

/** @param {string | null} text */
function wholeNumber(text) {
  return text !== null && /^\d{1,15}$/.test(text) ? Number(text) : null;
}

/** @param {{ namespace: string, kind: string, name: string }} object */
export function objectPath({ namespace, kind, name }) {
  return [namespace, kind.toLowerCase(), name].map(encodeURIComponent).join("/");
}

/** @param {Route} route */
export function addressOf(route) {
  const [path, fields] =
    route.page === "fleet"
      ? ["", { q: route.q, standing: route.standing, namespace: route.namespace }]
      : [objectPath(route), { release: route.release, at: route.at }];
  const query = new URLSearchParams();
  for (const [key, value] of Object.entries(fields)) {
    if (value !== null && value !== "") query.set(key, String(value));
  }
  return `#/${path}${query.size ? `?${query}` : ""}`;
}

let lastRewrite = -Infinity;
let pendingRewrite = 0;

/**
 * Records a route that the page already shows, without adding to the browser's history.
 * @param {Route} route
 */
export function rewriteAddress(route) {
  const from = location.hash;
  const rewrite = () => {
    if (location.hash !== from) return; // The user has followed a link meanwhile.
    lastRewrite = performance.now();
    history.replaceState(null, "", addressOf(route));
  };
  clearTimeout(pendingRewrite);
  const wait = lastRewrite + REWRITE_INTERVAL_MS - performance.now();
  if (wait > 0) pendingRewrite = setTimeout(rewrite, wait);
  else rewrite();
}
