// A threshold slider over histograms of the exemplars' held-out scores and of recent scores.

import { getJson, hasRole } from "../api.js";
import { confirmChange } from "../change.js";
import { createScoreAxis, renderHistogram } from "../charts.js";
import { h, renderButton, renderCard, renderEmptyState, renderHeading, renderIcon, setChildren } from "../dom.js";
import { formatInteger, formatScore } from "../format.js";

const STEP_SIZE = 0.005; // of the slider's range, per tap on Lower or Raise
const TICK_COUNT = 8;

export async function renderThresholdView({ reload }) {
  let historyWarning = null;
  const fetchRecentScores = () =>
    getJson("scores").catch((error) => {
      historyWarning = h("p.warning", error.message);
      return [];
    });
  const [gallery, recentScores] = await Promise.all([getJson("gallery"), fetchRecentScores()]);
  if (gallery.threshold == null)
    return h(".stack", renderHeading("Threshold"), renderEmptyState("Teach good parts first."));
  // Images of one part count once, with the score that is nearest to a wrong verdict.
  const getHeldOutScores = (isGood) => {
    const scoresByPart = new Map();
    for (const { id, label, score, part_index } of gallery.exemplars) {
      if (score == null || (label === "good") !== isGood) continue;
      const partKey = part_index ?? id;
      scoresByPart.set(partKey, (isGood ? Math.max : Math.min)(score, scoresByPart.get(partKey) ?? score));
    }
    return [...scoresByPart.values()];
  };
  const [goodScores, faultScores] = [getHeldOutScores(true), getHeldOutScores(false)];
  const axis = createScoreAxis([...goodScores, ...faultScores, ...recentScores], gallery.threshold);
  const slider = h("input", { type: "range", min: 0, max: 1, step: "any", "aria-label": "Threshold" });
  const [thresholdLine, countCards] = [h(".threshold-line"), h(".cards.three")];
  let selectedThreshold;
  const setThreshold = (threshold) =>
    confirmChange("Move the threshold", gallery.recipe, { kind: "settings", settings: { threshold } }, reload);
  const applyButton = renderButton(".primary", () => setThreshold(selectedThreshold), "Set this threshold…");

  /** Move the slider to `position` in [0, 1]. The threshold is rounded to two decimals unless `exactScore` is given. */
  function moveSlider(position, exactScore) {
    slider.value = position;
    selectedThreshold = exactScore ?? Number(axis.toScore(slider.valueAsNumber).toFixed(2));
    applyButton.disabled = selectedThreshold === gallery.threshold;
    thresholdLine.style.left = `${100 * slider.valueAsNumber}%`;
    setChildren(thresholdLine, h("span", formatScore(selectedThreshold)));
    const renderCountCard = (title, scores, predicate) => {
      const count = scores.filter(predicate).length;
      return renderCard(title, h(".metric", formatInteger(count), h("small", ` of ${formatInteger(scores.length)}`)));
    };
    const isRejected = (score) => score > selectedThreshold;
    setChildren(
      countCards,
      renderCountCard("Taught good parts rejected", goodScores, isRejected),
      renderCountCard("Taught faulty parts passed", faultScores, (score) => !isRejected(score)),
      renderCountCard("Recent parts rejected", recentScores, isRejected),
    );
  }
  slider.oninput = () => moveSlider(slider.valueAsNumber);
  slider.disabled = !hasRole("operator");
  moveSlider(axis.toPosition(gallery.threshold), gallery.threshold);

  const renderSeries = (kind, title, scores) =>
    h(`.histogram.${kind}`, h("h2", title), renderHistogram(scores.map(axis.toPosition)));
  const renderStepButton = (iconName, label, offset) =>
    renderButton(
      ".square",
      () => moveSlider(slider.valueAsNumber + offset),
      { "aria-label": label },
      renderIcon(iconName),
    );
  const renderTick = (_, index) => h("span", formatScore(axis.toScore((index + 0.5) / TICK_COUNT)));
  const isFixed = gallery.settings.threshold != null;
  return h(
    ".stack",
    renderHeading(
      "Threshold",
      h("span.muted", `Now ${formatScore(gallery.threshold)}, ${isFixed ? "set manually" : "chosen by the station"}`),
    ),
    historyWarning,
    renderCard(
      null,
      h(
        ".histograms",
        renderSeries("ok", "Good exemplars", goodScores),
        renderSeries("nok", "Fault exemplars", faultScores),
        renderSeries("recent", "Recent parts", recentScores),
        thresholdLine,
        slider,
      ),
      h(".ticks.muted", Array.from({ length: TICK_COUNT }, renderTick)),
      hasRole("operator") &&
        h(
          "footer",
          h(".row.grow", renderStepButton("minus", "Lower", -STEP_SIZE), renderStepButton("plus", "Raise", STEP_SIZE)),
          isFixed && renderButton("", () => setThreshold(null), "Let the station choose…"),
          applyButton,
        ),
    ),
    countCards,
    h(
      "p.muted",
      "Parts to the right of the line are rejected. An exemplar's score is held out: it comes from a gallery that was built without it. Near-duplicates count as one part.",
    ),
  );
}
