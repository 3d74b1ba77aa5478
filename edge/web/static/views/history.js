// Past results, newest first, with filters.

import { getJson } from "../api.js";
import {
  h,
  renderButton,
  renderEmptyState,
  renderField,
  renderHeading,
  renderSelect,
  renderToggleGroup,
  setChildren,
} from "../dom.js";
import { renderResultTile } from "../results.js";

export async function renderHistoryView() {
  const [{ faults }, recipes] = await Promise.all([getJson("labels"), getJson("recipes")]);
  const renderNameFilter = (names) => renderSelect([["", "Any"], ...names.map((name) => [name, name])]);
  // The keys of `inputs` and `toggles` are the query parameters of GET /api/results.
  const inputs = {
    fault: renderNameFilter([...faults, "unknown"]),
    recipe: renderNameFilter(recipes.map((recipe) => recipe.name)),
    since: h("input", { type: "datetime-local" }),
    until: h("input", { type: "datetime-local" }),
    trigger: h("input", { type: "number", min: 0, placeholder: "Any" }),
  };
  const toggles = { verdict: "", pictured: true };
  const grid = h(".tiles");
  const loadMoreButton = renderButton("", () => loadPage(nextCursor), "Show older parts");
  let nextCursor = null;
  let latestQuery = null;

  async function loadPage(cursor) {
    const query = (latestQuery = new URLSearchParams());
    const inputValues = Object.entries(inputs).map(([name, { type, value }]) => [
      name,
      value && type === "datetime-local" ? new Date(value) / 1000 : value,
    ]);
    for (const [name, value] of [...inputValues, ...Object.entries(toggles), ["before", cursor]])
      if (value) query.set(name, value);
    const page = await getJson(`results?${query}`);
    if (query !== latestQuery) return;
    const tiles = page.parts.map((result) => renderResultTile(result));
    if (cursor) grid.append(...tiles);
    else setChildren(grid, tiles.length ? tiles : renderEmptyState("No result matches these filters."));
    nextCursor = page.next;
    loadMoreButton.hidden = nextCursor == null;
  }

  const renderToggleFilter = (name, options) =>
    renderToggleGroup(options, toggles[name], (value) => {
      toggles[name] = value;
      return loadPage();
    });
  await loadPage();
  return h(
    ".stack",
    renderHeading(
      "History",
      renderToggleFilter("verdict", [
        ["", "All"],
        ["ok", "OK"],
        ["nok", "NOK"],
        ["error", "Error"],
      ]),
      renderToggleFilter("pictured", [
        [true, "With image"],
        [false, "Every result"],
      ]),
    ),
    h(
      ".filters",
      { onchange: () => loadPage() },
      renderField("Fault", inputs.fault),
      renderField("Recipe", inputs.recipe),
      renderField("Trigger", inputs.trigger),
      renderField("From", inputs.since),
      renderField("To", inputs.until),
    ),
    grid,
    loadMoreButton,
  );
}
