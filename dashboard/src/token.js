// The token arrives in the fragment and leaves it at once, so that addresses can be shared.

import { splitFragment } from "./route.js";
import { recall, remember } from "./storage.js";

const KEY = "tranche.token";
/** Anything else cannot be sent in a header. */
const SENDABLE = /^[!-~]+$/;

export function token() {
  return recall(KEY);
}

/** Returns whether the address had one. */
export function takeTokenFromAddress() {
  const { path, query } = splitFragment(location.hash.replace(/^#token=/, "#/?token="));
  const found = query.get("token");
  if (found === null) return false;
  if (SENDABLE.test(found)) remember(KEY, found);
  query.delete("token");
  history.replaceState(null, "", `#${path}${query.size ? `?${query}` : ""}`);
  return true;
}

/** @param {() => void} listener */
export function onTokenFromOtherTab(listener) {
  addEventListener("storage", (event) => {
    if (event.key === KEY) listener();
  });
}
