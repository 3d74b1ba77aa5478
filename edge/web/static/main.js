// The application shell: sign-in, routing, navigation and the status bar.

import { fetchJson, getJson, postJson, session } from "./api.js";
import { showToast } from "./dialogs.js";
import { h, renderButton, renderEmptyState, renderField, renderIcon, setChildren } from "./dom.js";
import { pollState, subscribeToState } from "./live-state.js";
import { renderAcceptanceView } from "./views/acceptance.js";
import { renderGalleryView } from "./views/gallery.js";
import { renderHistoryView } from "./views/history.js";
import { renderLiveView } from "./views/live.js";
import { renderRecipesView } from "./views/recipes.js";
import { renderReviewView } from "./views/review.js";
import { renderSetupView } from "./views/setup.js";
import { renderThresholdView } from "./views/threshold.js";

// `render` is an async function of { signal, step, reload } that returns the view's content. `signal` aborts when the
// user navigates away. A view without a `title` has no navigation link.
const VIEWS = {
  live: { title: "Live", render: renderLiveView },
  history: { title: "History", render: renderHistoryView },
  review: { title: "Review", render: renderReviewView },
  gallery: { title: "Gallery", render: renderGalleryView },
  threshold: { title: "Threshold", render: renderThresholdView },
  recipes: { title: "Recipes", render: renderRecipesView },
  setup: { title: "Set-up", render: renderSetupView },
  record: { render: renderAcceptanceView },
};
const CONNECTION_ICONS = { up: "ok", down: "nok", off: "minus" };

const app = document.getElementById("app");
const main = h("main");
const navigationLinks = Object.entries(VIEWS)
  .filter(([, view]) => view.title)
  .map(([name, view]) => h("a", { href: `#${name}` }, renderIcon(name), view.title));
let viewController = new AbortController();

const renderLogo = () => h("img.logo", { src: "logo.svg", alt: "" });
const renderLoadError = (error, retry) =>
  h(".stack", renderEmptyState(error.message), renderButton("", retry, "Try again"));

async function renderRoute() {
  const [requestedView, step] = location.hash.slice(1).split("/");
  const viewName = Object.hasOwn(VIEWS, requestedView) ? requestedView : "live";
  viewController.abort();
  const { signal } = (viewController = new AbortController());
  for (const link of navigationLinks) link.setAttribute("aria-current", link.hash === `#${viewName}`);
  const content = await VIEWS[viewName]
    .render({ signal, step, reload: renderRoute })
    .catch((error) => renderLoadError(error, renderRoute));
  if (!signal.aborted) setChildren(main, content);
}

function renderStatusBar() {
  const recipeLabel = h("span.muted");
  const indicators = h(".indicators");
  const banner = h(".banner", { role: "alert" });
  const reviewLink = navigationLinks.find((link) => link.hash === "#review");
  const renderIndicator = (name, { state, detail }) =>
    h(`span.indicator.${state}`, { title: detail }, renderIcon(CONNECTION_ICONS[state]), name);
  subscribeToState((state) => {
    const warning = state ? state.alerts.join(" · ") : "No connection to the station. Trying again…";
    if (banner.textContent !== warning) setChildren(banner, warning ? [renderIcon("error"), warning] : null);
    reviewLink.dataset.count = state?.proposals || "";
    if (!state) return setChildren(indicators);
    setChildren(recipeLabel, `${state.recipe} · revision ${state.revision}`);
    setChildren(
      indicators,
      state.mode === "shadow" ? h("span.indicator.shadow", "Shadow mode") : h("span.indicator", "Live mode"),
      renderIndicator("Camera", state.camera),
      renderIndicator(state.broker.state === "off" ? "No broker" : "Broker", state.broker),
    );
  });
  const signOut = () =>
    fetchJson("DELETE", "session").finally(() => {
      localStorage.removeItem("token");
      location.reload();
    });
  const { name, role } = session.user;
  const userLabel = h("span", name, h("small", `${role} · sign out`));
  const userButton = session.sign_in && renderButton(".ghost.user", signOut, renderIcon("user"), userLabel);
  return h(
    ".status-bar",
    h("header", h(".station", h("strong", session.station), recipeLabel), indicators, userButton),
    banner,
  );
}

function renderSignInForm() {
  const nameInput = h("input", { required: true, autocomplete: "username", autocapitalize: "none", autofocus: true });
  const passwordInput = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const onsubmit = async (event) => {
    event.preventDefault();
    localStorage.token = (await postJson("session", { name: nameInput.value, password: passwordInput.value })).token;
    location.reload();
  };
  return h(
    "form.card.sign-in",
    { onsubmit },
    renderLogo(),
    h("h1", session.station),
    h("p.muted", "Sign in to this inspection station."),
    renderField("Name", nameInput),
    renderField("Password", passwordInput),
    h("button.primary", "Sign in"),
  );
}

async function startApp() {
  Object.assign(session, await getJson("session"));
  document.title = `${session.station} · siamese-edge`;
  if (!session.user) return setChildren(app, renderSignInForm());
  setChildren(app, h(".shell", h("nav", renderLogo(), navigationLinks), renderStatusBar(), main));
  addEventListener("hashchange", () => {
    setChildren(main);
    renderRoute();
  });
  renderRoute();
  pollState();
}

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  showToast(event.reason.message, { isError: true });
});

const reloadPage = () => location.reload();
startApp().catch((error) => setChildren(app, h(".card.sign-in", renderLoadError(error, reloadPage))));
