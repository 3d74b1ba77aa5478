// HTTP client for the station's API. It authenticates with a bearer token, because a browser would also send a cookie
// to every other port of this host.

import { h } from "./dom.js";

const ROLES = ["viewer", "operator", "engineer"];
const DOWNLOAD_URL_LIFETIME_MS = 60_000;

export const session = { station: "", user: null, sign_in: false };
export const hasRole = (role) => ROLES.indexOf(session.user?.role) >= ROLES.indexOf(role);

/** Resolve with a 2xx response. Otherwise throw an Error with the server's `detail` and the HTTP `status`. */
async function sendRequest(method, path, body, signal) {
  const headers = {};
  if (localStorage.token) headers.Authorization = `Bearer ${localStorage.token}`;
  if (body !== undefined && !(body instanceof Blob)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(`api/${path}`, { method, headers, body, signal }).catch(() => {
    throw new Error("The station does not respond. Check the network, then try again.");
  });
  if (response.ok) return response;
  if (response.status === 401 && session.user) location.reload();
  const { detail } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(detail ?? response.statusText), { status: response.status });
}

export const fetchJson = async (method, path, body, signal) => (await sendRequest(method, path, body, signal)).json();
export const getJson = (path, signal) => fetchJson("GET", path, undefined, signal);
export const postJson = (path, body) => fetchJson("POST", path, body);

const fetchBlobUrl = async (path) => URL.createObjectURL(await (await sendRequest("GET", path)).blob());

export const renderMissingImage = () => h(".no-image", "No image stored");

const lazyImageObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      lazyImageObserver.unobserve(target);
      target.onload = () => URL.revokeObjectURL(target.src);
      fetchBlobUrl(target.dataset.path).then(
        (url) => (target.src = url),
        () => target.replaceWith(renderMissingImage()),
      );
    }
  },
  { rootMargin: "300px" },
);

/**
 * Return an <img> that is fetched with the bearer token once it scrolls into view.
 * `resource` is "results/ID", "exemplars/ID" or "shots/ID", and `query` holds parameters such as { width: 240 }.
 */
export function renderImage(resource, query = {}) {
  const path = `${resource}/picture?${new URLSearchParams(query)}`;
  const image = h("img", { "data-path": path, alt: "", draggable: "false" });
  lazyImageObserver.observe(image);
  return image;
}

export async function downloadFile(path, fileName) {
  const href = await fetchBlobUrl(path);
  h("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MS);
}
