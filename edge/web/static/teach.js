// The teaching dialog. It works on snapshots ("shots" in the API): a past result's frame, a camera frame or an upload,
// which the station stores until it is taught.

import { getJson, postJson, renderImage } from "./api.js";
import { createBoxEditor } from "./box-editor.js";
import { createChangePreview } from "./change.js";
import { dismissToast, openDialog, promptText, renderCancelButton, showToast } from "./dialogs.js";
import { h, renderButton, renderIcon, setChildren } from "./dom.js";
import { formatCount } from "./format.js";

export const IMAGE_INPUT_ATTRIBUTES = { multiple: true, accept: "image/*,.pgm,.ppm" };

/** Return a button for each of `labels`, and one that prompts for a new fault. */
export function renderLabelPicker(labels, initialLabel, onSelect) {
  const picker = h(".toggle-group.labels");
  const selectLabel = (label) => {
    if (!label) return;
    if (!labels.includes(label)) labels = [...labels, label];
    renderOptions(label);
    onSelect(label);
  };
  const addFault = async () => selectLabel(await promptText("New fault", "Name of the fault"));
  const renderOptions = (selectedLabel) =>
    setChildren(
      picker,
      labels.map((label) =>
        renderButton("", () => selectLabel(label), { "aria-pressed": label === selectedLabel }, label),
      ),
      renderButton("", addFault, renderIcon("plus"), "New fault"),
    );
  return renderOptions(initialLabel);
}

/** Teach `snapshots`. `labelKind` is "good", "fault" (the user names the fault) or "either". */
export async function openTeachDialog(snapshots, labelKind, onChange = () => {}) {
  const { recipe, faults } = await getJson("labels");
  const { panel, applyButton, showPreview } = createChangePreview(recipe, "Teach", onChange);
  let label = labelKind === "good" ? "good" : null;
  const updatePreview = () => {
    const getBox = (index) => (label === "good" ? null : (editors[index].shapes[0]?.box ?? null));
    const shots = snapshots.map((snapshot, index) => ({ ...snapshot, box: getBox(index) }));
    if (label) showPreview({ kind: "teach", label, shots });
  };
  const editors = snapshots.map(({ id, size, box }) =>
    createBoxEditor(renderImage(`shots/${id}`), size, box && labelKind !== "good" ? [{ kind: "fault", box }] : [], {
      kind: labelKind === "good" ? null : "fault",
      single: true,
      onChange: updatePreview,
    }),
  );
  const editorGrid = h(snapshots.length > 1 ? ".editor-grid.multiple" : ".editor-grid", editors);
  const selectLabel = (selectedLabel) => {
    label = selectedLabel;
    editorGrid.classList.toggle("hide-boxes", label === "good");
    updatePreview();
  };
  const labelSection = labelKind !== "good" && [
    h("h2", labelKind === "fault" ? "Which fault is it?" : "What does it show?"),
    renderLabelPicker(labelKind === "fault" ? faults : ["good", ...faults], null, selectLabel),
    h("p.muted", "Drag on the image to move, resize or redraw the box around the fault."),
  ];
  const subject = snapshots.length > 1 ? formatCount(snapshots.length, "image") : "this part";
  const titleSuffix = { good: " as good", fault: " as a fault", either: "" }[labelKind];
  const sidePanel = h(".side-panel", labelSection, panel, h("footer", renderCancelButton(), applyButton));
  const dialog = openDialog(".wide", `Teach ${subject}${titleSuffix}`, h(".split", editorGrid, sidePanel));
  selectLabel(label);
  return dialog.closed;
}

export const createResultSnapshots = (results) => Promise.all(results.map(({ id }) => postJson(`results/${id}/shot`)));
export const captureSnapshot = () => postJson("camera/shot");

/** Upload image files one by one, and resolve with their snapshots. */
export async function uploadImages(files) {
  const snapshots = [];
  for (const file of files) {
    if (files.length > 1) showToast(`Uploading ${snapshots.length + 1} of ${files.length}…`);
    snapshots.push(await postJson(`shots?${new URLSearchParams({ name: file.name })}`, file));
  }
  dismissToast();
  return snapshots;
}

/** Return "This was good" and "This is a fault". `getResults` is read on pointerdown, before the next part arrives. */
export function renderTeachButtons(getResults, onChange) {
  const renderTeachButton = (labelKind, text) => {
    let resultsAtPointerDown = null;
    const startTeaching = async () => {
      const results = resultsAtPointerDown ?? getResults();
      resultsAtPointerDown = null;
      await openTeachDialog(await createResultSnapshots(results), labelKind, onChange);
    };
    const onpointerdown = () => (resultsAtPointerDown = getResults());
    const icon = renderIcon(labelKind === "good" ? "ok" : "nok");
    return renderButton(`.large.${labelKind}`, startTeaching, { onpointerdown }, icon, text);
  };
  return h(
    "fieldset.button-pair",
    renderTeachButton("good", "This was good"),
    renderTeachButton("fault", "This is a fault"),
  );
}
