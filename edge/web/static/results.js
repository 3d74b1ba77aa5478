// A past result as a tile, and as a dialog with its details and the most similar images.

import { getJson, hasRole, renderImage, renderMissingImage } from "./api.js";
import { renderScoreGauge } from "./charts.js";
import { openDialog } from "./dialogs.js";
import {
  h,
  renderBadge,
  renderButton,
  renderEmptyState,
  renderProperties,
  renderToggleGroup,
  setChildren,
} from "./dom.js";
import { formatDateTime, formatScore, formatTime } from "./format.js";
import { renderTeachButtons } from "./teach.js";

const renderResultImage = (result, query) =>
  result.has_picture ? renderImage(`results/${result.id}`, query) : renderMissingImage();

/** `onChange` runs when the result is taught from its dialog. */
export const renderResultTile = (result, onChange) =>
  renderButton(
    ".tile",
    () => openResultDialog(result, onChange),
    { "data-result": result.id },
    renderResultImage(result, { width: 320, heat: true }),
    h(".space-between", renderBadge(result.verdict), h("span.name", result.fault ?? "")),
    h(".space-between.muted", h("span", formatTime(result.time)), h("span", formatScore(result.score))),
  );

function openResultDialog(result, onChange = () => {}) {
  document.querySelector("dialog.result")?.close();
  const viewport = h(".viewport");
  const showImage = (withHeatMap) => setChildren(viewport, renderResultImage(result, { heat: withHeatMap }));
  const similarStrip = h(".strip");
  const onTaught = () => {
    dialog.close();
    onChange();
  };
  const overlayOptions = [
    [true, "Heat map"],
    [false, "Plain"],
  ];
  const sidePanel = h(
    ".side-panel",
    h(
      ".space-between",
      h(".row", renderBadge(result.verdict), h("strong.name", result.fault ?? "")),
      result.has_picture && renderToggleGroup(overlayOptions, true, showImage),
    ),
    result.score != null && renderScoreGauge(result),
    renderProperties([
      result.reason && ["Reason", result.reason],
      ["Time", formatDateTime(result.time)],
      ["Recipe", `${result.recipe} · revision ${result.revision}`],
      ["Mode", result.mode],
      result.trigger != null && ["Trigger", String(result.trigger)],
      result.match && ["Nearest fault", `${result.match.fault} · distance ${formatScore(result.match.distance)}`],
    ]),
    hasRole("operator") && result.has_picture && renderTeachButtons(() => [result], onTaught),
  );
  const dialog = openDialog(
    ".wide.result",
    `Result ${result.id}`,
    h(".split", showImage(true), sidePanel),
    h("h2", "Similar images"),
    similarStrip,
  );
  getJson(`results/${result.id}/similar`).then(
    (similarResults) => {
      const tiles = similarResults.map((similarResult) => renderResultTile(similarResult, onChange));
      setChildren(similarStrip, tiles.length ? tiles : renderEmptyState("None in the history"));
    },
    (error) => setChildren(similarStrip, renderEmptyState(error.message)),
  );
}
