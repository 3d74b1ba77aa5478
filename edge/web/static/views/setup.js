// The set-up wizard and its first four steps. The last two are in shadow-run.js.

import { getJson, hasRole, renderImage } from "../api.js";
import { createBoxEditor } from "../box-editor.js";
import { confirmChange, renderRecipeNotes } from "../change.js";
import {
  h,
  renderButton,
  renderEmptyState,
  renderFileButton,
  renderIcon,
  renderToggleGroup,
  setChildren,
} from "../dom.js";
import { formatCount, formatPercent } from "../format.js";
import { sleep } from "../live-state.js";
import { IMAGE_INPUT_ATTRIBUTES, captureSnapshot, openTeachDialog, uploadImages } from "../teach.js";
import { renderExemplarTiles } from "./gallery.js";
import { renderGoLiveStep, renderShadowRunStep } from "./shadow-run.js";

// Each step is [name in the URL, title, render function]. The function returns { viewport, sidePanel } and optionally
// `getPendingSave`, which returns a function that saves unsaved work, or false if there is none.
const STEPS = [
  ["aim", "Aim and focus", renderAimStep],
  ["regions", "Regions", renderRegionsStep],
  ["good", "Good parts", renderGoodPartsStep],
  ["faults", "Faults", renderFaultsStep],
  ["shadow", "Shadow run", renderShadowRunStep],
  ["live", "Go live", renderGoLiveStep],
];
const CAMERA_POLL_INTERVAL_MS = 250;
const CAMERA_TIMEOUT_MS = 3000;

/** Show the camera's latest frame until `signal` aborts, whether or not the frame is inspected. */
function renderCameraPreview(signal, onFrame = () => {}) {
  const [image, viewport] = [h("img", { alt: "The camera image" }), h(".viewport")];
  async function pollCamera() {
    while (!signal.aborted) {
      try {
        const frame = await getJson("camera", AbortSignal.timeout(CAMERA_TIMEOUT_MS));
        image.src = frame.picture;
        setChildren(viewport, image);
        onFrame(frame);
      } catch (error) {
        setChildren(viewport, h(".no-image", renderIcon("camera"), error.message));
      }
      await sleep(CAMERA_POLL_INTERVAL_MS);
    }
  }
  pollCamera();
  return viewport;
}

async function renderAimStep({ signal }) {
  const meters = h(".stack");
  let maxSharpness = 1e-6;
  const renderMeter = (name, fraction) =>
    h(
      ".gauge",
      h(".space-between", h("span", name), h("strong", formatPercent(fraction))),
      h(".interval", h("i", { style: { width: formatPercent(fraction) } })),
    );
  const onFrame = ({ sharpness, brightness, saturated, size }) => {
    maxSharpness = Math.max(maxSharpness, sharpness);
    setChildren(
      meters,
      renderMeter("Focus, against the best so far", sharpness / maxSharpness),
      renderMeter("Brightness", brightness),
      renderMeter("Overexposed pixels", saturated),
      h("p.muted", `${size[0]} × ${size[1]} pixels`),
    );
  };
  const instructions =
    "Put a good part under the camera and fill the image with it. Turn the focus ring through its sharpest point and back, then lock it.";
  return { viewport: renderCameraPreview(signal, onFrame), sidePanel: [h("p", instructions), meters] };
}

async function renderRegionsStep({ gallery, goToNextStep }) {
  const { settings, reference } = gallery;
  const { id, size } = reference ?? (await captureSnapshot());
  const shapes = ["regions", "ignore"].flatMap((kind) => settings[kind].map((box) => ({ kind, box })));
  let { locate } = settings;
  const saveRegions = () => {
    const getBoxes = (kind) => editor.shapes.filter((shape) => shape.kind === kind).map((shape) => shape.box);
    const newSettings = { regions: getBoxes("regions"), ignore: getBoxes("ignore"), locate };
    return confirmChange("Save the regions", gallery.recipe, { kind: "settings", settings: newSettings }, goToNextStep);
  };
  const saveButton = renderButton(".primary", saveRegions, { disabled: true }, "Save the regions…");
  const onChange = () => {
    saveButton.disabled = false;
    editor.drawShapes();
  };
  const image = renderImage(`${reference ? "exemplars" : "shots"}/${id}`);
  const editor = createBoxEditor(image, size, shapes, { kind: "regions", onChange });
  const selectKind = (kind) => {
    editor.kind = kind;
    editor.drawShapes();
  };
  const setLocate = (value) => {
    locate = value;
    onChange();
  };
  const removeLastBox = () => {
    editor.shapes.pop();
    onChange();
  };
  const kindOptions = [
    ["regions", "Inspect"],
    ["ignore", "Ignore"],
  ];
  const locateOptions = [
    [false, "Fixed in the image"],
    [true, "Follow the part"],
  ];
  const instructions =
    "Drag boxes over what to inspect, and over what to ignore, such as a serial number. With no box, the whole image is inspected.";
  const sidePanel = [
    h("p", instructions),
    renderToggleGroup(kindOptions, "regions", selectKind),
    renderToggleGroup(locateOptions, locate, setLocate),
    h(".row", renderButton("", removeLastBox, renderIcon("undo"), "Remove last box"), saveButton),
  ];
  return { viewport: editor, sidePanel, getPendingSave: () => !saveButton.disabled && saveRegions };
}

async function renderGoodPartsStep({ signal, gallery, reload }) {
  const goodExemplars = gallery.exemplars.filter(({ label }) => label === "good");
  const pendingSnapshots = new Map(); // id -> { snapshot, image }
  const pendingTiles = h(".tiles.tiny");
  const listPending = () => [...pendingSnapshots.values()].map(({ snapshot }) => snapshot);
  const teachPending = () => openTeachDialog(listPending(), "good", reload);
  const teachButton = renderButton(".primary", teachPending);
  const discardSnapshot = (id) => {
    pendingSnapshots.delete(id);
    renderPending();
  };
  const renderTile = ([id, { image }]) =>
    renderButton(".tile.image-only", () => discardSnapshot(id), { "aria-label": "Discard this image" }, image);
  const renderPending = () => {
    setChildren(teachButton, `Teach ${formatCount(pendingSnapshots.size, "part")}…`).hidden = !pendingSnapshots.size;
    setChildren(pendingTiles, [...pendingSnapshots].map(renderTile));
  };
  const addSnapshots = (snapshots) => {
    for (const snapshot of snapshots)
      pendingSnapshots.set(snapshot.id, { snapshot, image: renderImage(`shots/${snapshot.id}`, { width: 160 }) });
    renderPending();
  };
  renderPending();
  const sidePanel = [
    h("p", "Capture about 20 different good parts, positioned as on the line. Tap an image to discard it."),
    h("strong", `${formatCount(goodExemplars.length, "good part")} taught`),
    renderRecipeNotes(gallery.warnings, null),
    renderImageSources(addSnapshots),
    teachButton,
    pendingTiles,
  ];
  const getPendingSave = () => pendingSnapshots.size > 0 && teachPending;
  return { viewport: renderCameraPreview(signal), sidePanel, getPendingSave };
}

async function renderFaultsStep({ signal, gallery, reload }) {
  const faultExemplars = gallery.exemplars.filter(({ label }) => label !== "good");
  const instructions =
    "Show the station the faulty parts that you have: five of each kind is a good start. It also rejects faults that it was never shown.";
  const sidePanel = [
    h("p", instructions),
    h("strong", `${formatCount(faultExemplars.length, "faulty part")} taught`),
    renderImageSources((snapshots) => openTeachDialog(snapshots, "fault", reload)),
    renderExemplarTiles(gallery, faultExemplars, reload),
  ];
  return { viewport: renderCameraPreview(signal), sidePanel };
}

/** Return the Capture and Upload buttons. Both call `onSnapshots` with a list of snapshots. */
function renderImageSources(onSnapshots) {
  return h(
    ".row",
    renderButton(".large.grow", async () => onSnapshots([await captureSnapshot()]), renderIcon("camera"), "Capture"),
    renderFileButton("Upload", IMAGE_INPUT_ATTRIBUTES, async (files) => onSnapshots(await uploadImages(files))),
  );
}

export async function renderSetupView({ signal, step, reload }) {
  if (!hasRole("operator"))
    return h(
      ".stack",
      renderEmptyState("Operators and engineers set a station up."),
      h("a.button", { href: "#record" }, "Acceptance record"),
    );
  const stepIndex = Math.max(
    0,
    STEPS.findIndex(([name]) => name === step),
  );
  const [, title, renderStep] = STEPS[stepIndex];
  const nextHash = STEPS[stepIndex + 1] && `#setup/${STEPS[stepIndex + 1][0]}`;
  const context = { signal, reload, gallery: await getJson("gallery"), goToNextStep: () => (location.hash = nextHash) };
  const { viewport, sidePanel, getPendingSave } = await renderStep(context).catch((error) => ({
    viewport: h(".viewport", h(".no-image", error.message)),
    sidePanel: renderButton("", reload, "Try again"),
  }));
  const onclick = (event) => {
    const savePending = getPendingSave?.();
    if (!savePending) return;
    event.preventDefault(); // offer to save drawn boxes and captured parts before navigating
    const { hash } = event.currentTarget;
    return savePending().then((outcome) => outcome && (location.hash = hash));
  };
  const renderStepLink = ([name, stepTitle], index) =>
    h(
      "a",
      { href: `#setup/${name}`, onclick, "aria-current": index === stepIndex },
      h("span.number", String(index + 1)),
      stepTitle,
    );
  const footer = nextHash && h("footer", h("a.button", { href: nextHash, onclick }, "Next", renderIcon("arrow")));
  return h(
    ".setup",
    h(".steps", STEPS.map(renderStepLink)),
    h(".split", viewport, h("section.card.side-panel", h("h1", title), sidePanel, footer)),
  );
}
