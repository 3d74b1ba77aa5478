// Long polling of the station's state. The server responds within about a second, so a timeout means no connection.

import { getJson } from "./api.js";

const POLL_TIMEOUT_MS = 3000;
const RETRY_DELAY_MS = 500;
const listeners = new Set();

/** The latest state: undefined before the first response, and null while there is no connection. */
let state;

function setState(newState) {
  state = newState;
  for (const listener of listeners) listener(state);
}

/** Call `listener` with the current state and with each later one, until `signal` aborts. */
export function subscribeToState(listener, signal) {
  if (signal?.aborted) return;
  listeners.add(listener);
  signal?.addEventListener("abort", () => listeners.delete(listener));
  if (state !== undefined) listener(state);
}

export const sleep = (durationMs) => new Promise((resolve) => setTimeout(resolve, durationMs));

export async function pollState() {
  // Clear the state when the page is hidden, so that a tablet never shows a stale verdict after standby.
  document.addEventListener("visibilitychange", () => document.hidden && setState(null));
  for (;;) {
    const response = document.hidden
      ? null
      : await getJson("live", AbortSignal.timeout(POLL_TIMEOUT_MS)).catch(() => null);
    setState(document.hidden ? null : response);
    if (!state) await sleep(RETRY_DELAY_MS);
  }
}
