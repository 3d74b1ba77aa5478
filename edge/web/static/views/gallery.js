// The exemplars of the active recipe, grouped by label.

import { getJson, hasRole, renderImage } from "../api.js";
import { createBoxEditor } from "../box-editor.js";
import { confirmChange, createChangePreview, renderRecipeNotes } from "../change.js";
import { openDialog, promptText } from "../dialogs.js";
import {
  h,
  renderButton,
  renderCard,
  renderEmptyState,
  renderFileButton,
  renderHeading,
  renderIcon,
  renderProperties,
} from "../dom.js";
import { formatCount, formatScore } from "../format.js";
import { IMAGE_INPUT_ATTRIBUTES, openTeachDialog, renderLabelPicker, uploadImages } from "../teach.js";

const INITIAL_TILE_COUNT = 24; // per label, until "Show all" is tapped

function openExemplarDialog(
  gallery,
  { id, label, box, size, score, inseparable: isMisclassified, outlier: isOutlier },
  reload,
) {
  const { panel, applyButton, showPreview } = createChangePreview(gallery.recipe, "Apply", reload);
  const previewRelabel = (newLabel) => {
    label = newLabel;
    showPreview({
      kind: "relabel",
      exemplar: id,
      label,
      box: label === "good" ? null : (editor.shapes[0]?.box ?? null),
    });
  };
  const editor = createBoxEditor(renderImage(`exemplars/${id}`), size, box ? [{ kind: "fault", box }] : [], {
    kind: hasRole("operator") ? "fault" : null,
    single: true,
    onChange: () => label !== "good" && previewRelabel(label),
  });
  const removeExemplar = () => {
    dialog.close();
    return confirmChange("Remove the exemplar", gallery.recipe, { kind: "remove", exemplar: id }, reload);
  };
  const sidePanel = h(
    ".side-panel",
    renderProperties([
      ["Label", label],
      ["Held-out score", formatScore(score)],
      ["Threshold", formatScore(gallery.threshold)],
      ["Id", id],
    ]),
    isMisclassified &&
      h("p.warning", "The station gives this exemplar the wrong verdict. Check its label and its box."),
    isOutlier && h("p.warning", "This exemplar is unlike all other good ones, so it is not used."),
    hasRole("operator") && [
      h("h2", "Relabel"),
      renderLabelPicker(["good", ...gallery.faults], label, previewRelabel),
      panel,
      h("footer", renderButton(".danger", removeExemplar, "Remove"), applyButton),
    ],
  );
  const dialog = openDialog(".wide", "Exemplar", h(".split", editor, sidePanel));
}

export function renderExemplarTiles(gallery, exemplars, reload) {
  const renderTile = (exemplar) =>
    renderButton(
      ".tile.image-only",
      () => openExemplarDialog(gallery, exemplar, reload),
      { "aria-label": `Exemplar of ${exemplar.label}` },
      renderImage(`exemplars/${exemplar.id}`, { width: 320, boxed: true }),
      (exemplar.inseparable || exemplar.outlier) && h("span.badge.error", renderIcon("error"), "Check"),
    );
  const showRemainingTiles = () => showAllButton.replaceWith(...exemplars.slice(INITIAL_TILE_COUNT).map(renderTile));
  const showAllButton = renderButton("", showRemainingTiles, `Show all ${exemplars.length}`);
  return h(
    ".tiles.small",
    exemplars.slice(0, INITIAL_TILE_COUNT).map(renderTile),
    exemplars.length > INITIAL_TILE_COUNT && showAllButton,
  );
}

export async function renderGalleryView({ reload }) {
  const gallery = await getJson("gallery");
  const renameFault = async (fault) => {
    const newName = await promptText("Rename the fault", "New name", fault);
    if (newName)
      await confirmChange("Rename the fault", gallery.recipe, { kind: "rename", fault, to: newName }, reload);
  };
  const renderLabelSection = (label) => {
    const exemplars = gallery.exemplars.filter((exemplar) => exemplar.label === label);
    if (!exemplars.length) return null;
    const title = h(
      ".row",
      h("h3.name", label === "good" ? "Good parts" : label),
      h("span.muted", formatCount(exemplars.length, "exemplar")),
    );
    const renameButton =
      label !== "good" && hasRole("operator") && renderButton(".ghost", () => renameFault(label), "Rename");
    return renderCard(null, h(".space-between", title, renameButton), renderExemplarTiles(gallery, exemplars, reload));
  };
  const teachFiles = async (files) => openTeachDialog(await uploadImages(files), "either", reload);
  return h(
    ".stack",
    renderHeading(
      "Gallery",
      hasRole("operator") && renderFileButton("Upload images", IMAGE_INPUT_ATTRIBUTES, teachFiles),
    ),
    renderRecipeNotes(gallery.warnings, gallery.settings.profile_choice),
    gallery.exemplars.length
      ? [h(".cards", gallery.faults.map(renderLabelSection)), renderLabelSection("good")]
      : renderEmptyState("Nothing is taught yet. Follow the set-up, or upload images."),
  );
}
