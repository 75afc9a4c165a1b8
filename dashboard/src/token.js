// The token arrives in the fragment and leaves it at once, so that addresses can be shared.

import { splitFragment } from "./route.js";
import { recall, remember } from "./storage.js";

const KEY = "tranche.token";
/** Anything else cannot be sent in a header. */
const SENDABLE = /^[!-~]+$/;

/**
 * The address's, until the server has answered it. All tabs share the stored one, so an old link
 * must not replace that.
 * @type {string | null}
 */
let untried = null;

export function token() {
  return untried ?? recall(KEY);
}

/** @param {string | null} sent */
export function tokenAccepted(sent) {
  if (sent === null || sent !== untried) return;
  remember(KEY, sent);
  untried = null;
}

/**
 * Returns whether there is another to try.
 * @param {string | null} sent
 */
export function tokenRefused(sent) {
  if (sent === untried) untried = null;
  return token() !== null && token() !== sent;
}

/** Returns whether the address had one. */
export function takeTokenFromAddress() {
  const { path, query } = splitFragment(location.hash.replace(/^#token=/, "#/?token="));
  const found = query.get("token");
  if (found === null) return false;
  if (SENDABLE.test(found)) untried = found;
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
