// The flow of every recipe change: preview its effects, confirm any affected fault images, then apply or propose it.

import { postJson, renderImage } from "./api.js";
import { openDialog, renderCancelButton, showToast } from "./dialogs.js";
import { h, renderBadge, renderButton, renderIcon, setChildren } from "./dom.js";
import { formatCount } from "./format.js";

const HTTP_CONFIRMATION_REQUIRED = 409;
const EFFECT_TEXTS = { would_pass: "would pass", relabeled_as_good: "relabelled as good" };

function renderAffectedImages(affectedImages) {
  const renderItem = ({ id, name, label, effect }) =>
    h(
      "li",
      { "data-image": id },
      renderImage(`exemplars/${id}`, { width: 240, boxed: true }),
      h(".grow", h("strong", `${label}: ${EFFECT_TEXTS[effect]}`), h("p.muted.name", h("bdi", name))),
    );
  return h(
    ".affected",
    h("strong", `This change accepts ${formatCount(affectedImages.length, "known faulty part")} as good:`),
    h("ul", affectedImages.map(renderItem)),
  );
}

/** Show the warnings about a recipe's good exemplars, and the profile that "auto" selected, if any. */
export const renderRecipeNotes = (warnings, profileChoice) => [
  warnings.map((text) => h("p.warning", text)),
  profileChoice &&
    h("p.muted.profile", `Profile ${profileChoice.profile}, chosen by the station: ${profileChoice.reason}.`),
];

function renderPreview({ summary, replayed, flips, inseparable, needs_engineer, affected, warnings, profile_choice }) {
  const renderVerdictChange = ({ id, before, after }) =>
    h(
      ".verdict-change",
      renderImage(`results/${id}`, { width: 240 }),
      h(".row", renderBadge(before), renderIcon("arrow"), renderBadge(after)),
    );
  const replaySummary = replayed
    ? `This would change ${flips.length || "none"} of the last ${formatCount(replayed, "verdict")}.`
    : "There are no recent verdicts to compare with.";
  return [
    h("p", h("span.muted", "Change: "), h("strong", summary)),
    affected.length > 0 && renderAffectedImages(affected),
    h("p", replaySummary),
    flips.length > 0 && h(".verdict-changes", flips.map(renderVerdictChange)),
    inseparable > 0 && h("p.warning", `${formatCount(inseparable, "exemplar")} would get the wrong verdict.`),
    renderRecipeNotes(warnings, profile_choice),
    needs_engineer && h("p.warning", "This can let more parts pass, so an engineer has to accept it."),
  ];
}

function renderConfirmationCheckbox(onToggle) {
  const toggle = () => {
    const isChecked = checkbox.getAttribute("aria-checked") !== "true";
    checkbox.setAttribute("aria-checked", isChecked);
    onToggle(isChecked);
  };
  const checkbox = renderButton(
    ".checkbox",
    toggle,
    { role: "checkbox", "aria-checked": false },
    renderIcon("ok"),
    "I have checked these images, and such parts may pass",
  );
  return checkbox;
}

function reportOutcome(recipeNumber, outcome, onChange) {
  const reportProposal = ({ summary }) => showToast(`Proposed to an engineer: ${summary}`);
  const undoChange = async () => {
    try {
      const undoOutcome = await postJson("changes/undo", { recipe: recipeNumber, revision: outcome.revision });
      if (undoOutcome.proposed) reportProposal(undoOutcome);
      else showToast("Undone");
      onChange();
    } catch (error) {
      if (error.status !== HTTP_CONFIRMATION_REQUIRED) throw error;
      await confirmChange("Undo", recipeNumber, { kind: "rollback", revision: outcome.revision - 1 }, onChange);
    }
  };
  if (outcome.proposed) reportProposal(outcome);
  else showToast(`Done: ${outcome.summary}`, { action: renderButton("", undoChange, renderIcon("undo"), "Undo") });
  onChange();
}

/**
 * Return a `panel` for a change's preview, `showPreview(change)` to fill it, and an `applyButton` that posts the
 * change to `path`. The button is disabled until the preview is shown and, for an engineer, its affected images are
 * confirmed. `onChange` runs after the change and after its undo.
 */
export function createChangePreview(recipeNumber, applyLabel, onChange, path = "changes") {
  const panel = h(".change-preview");
  let latestRequest = null;
  let previewQueue = Promise.resolve();
  const applyChange = async () => {
    const request = latestRequest;
    const outcome = await postJson(path, request).catch((error) => {
      showPreview(request.change);
      throw error;
    });
    panel.closest("dialog")?.finish(outcome);
    reportOutcome(recipeNumber, outcome, onChange);
  };
  const applyButton = renderButton(".primary", applyChange, { disabled: true }, applyLabel);

  async function showPreview(change) {
    const request = (latestRequest = { recipe: recipeNumber, change });
    applyButton.disabled = true;
    setChildren(panel, h("p.loading", "Checking recent parts…"));
    // Each preview builds a gallery while the line runs, so requests are serialized and superseded ones are skipped.
    const fetchPreview = () =>
      latestRequest === request && postJson("changes/preview", request).catch((error) => error);
    const preview = await (previewQueue = previewQueue.then(fetchPreview));
    if (latestRequest !== request) return;
    if (preview instanceof Error)
      return setChildren(panel, h(".refusal", h("strong", "This change cannot be made"), h("p", preview.message)));
    request.revision = preview.revision;
    const needsConfirmation = preview.affected.length > 0 && !preview.needs_engineer;
    const setConfirmed = (isConfirmed) => {
      request.confirmed = isConfirmed ? preview.affected.map(({ id }) => id) : [];
      applyButton.disabled = !isConfirmed;
    };
    setChildren(panel, renderPreview(preview));
    if (needsConfirmation) panel.querySelector(".affected").append(renderConfirmationCheckbox(setConfirmed));
    setChildren(applyButton, preview.needs_engineer ? "Propose" : applyLabel).disabled = needsConfirmation;
  }
  return { panel, applyButton, showPreview };
}

/** Preview one change in a dialog. Resolve with the outcome, or with undefined if the dialog was cancelled. */
export function confirmChange(title, recipeNumber, change, onChange, path) {
  const { panel, applyButton, showPreview } = createChangePreview(recipeNumber, "Apply", onChange, path);
  const dialog = openDialog("", title, panel, h("footer", renderCancelButton(), applyButton));
  showPreview(change);
  return dialog.closed;
}
