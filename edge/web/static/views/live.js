// The default view: the latest verdict, large enough to read from a distance, and the counters.

import { hasRole, postJson, renderImage } from "../api.js";
import { renderParetoChart, renderScoreGauge, renderTrend } from "../charts.js";
import { confirmAction } from "../dialogs.js";
import { h, renderButton, renderCard, renderEmptyState, renderIcon, setChildren } from "../dom.js";
import { VERDICT_LABELS, formatDateTime, formatInteger, formatPercent, formatScore, formatTime } from "../format.js";
import { subscribeToState } from "../live-state.js";
import { renderTeachButtons } from "../teach.js";

/** Return the verdict panel's [style class and icon name, headline, detail text]. */
function describeState(state) {
  if (!state) return ["idle", "OFFLINE", "No connection to the station"];
  if (!state.exemplars) return ["idle", "NOT READY", "Nothing is taught yet"];
  if (state.problem) return ["error", "NOT READY", state.problem];
  if (!state.part) return ["idle", "WAITING", "No part has been inspected yet"];
  const { verdict, fault, reason } = state.part;
  const detail = { ok: "Good part", nok: fault === "unknown" ? "Unknown fault" : fault, error: reason }[verdict];
  return [verdict, VERDICT_LABELS[verdict], detail];
}

function renderYield({ ok, nok, error, since }) {
  const total = ok + nok + error;
  const renderCount = (verdict, count) => h("span", h("strong", formatInteger(count)), ` ${VERDICT_LABELS[verdict]}`);
  return [
    h(".metric", total ? formatPercent(ok / total) : "–"),
    h(".verdict-counts", renderCount("ok", ok), renderCount("nok", nok), renderCount("error", error)),
    h("small.muted", since && `since ${formatDateTime(since)}`),
  ];
}

async function resetCounters() {
  const text = "Yield and faults start again from zero. The history is kept.";
  if (await confirmAction("Reset the counters?", text, "Reset")) await postJson("counters/reset");
}

export async function renderLiveView({ signal }) {
  const image = h("img", { alt: "The latest part" });
  const [viewport, verdictPanel] = [h(".viewport"), h(".verdict")];
  const [scoreCard, nearestFaultCard] = [renderCard(), h("section.card.nearest-fault")];
  const [yieldBody, faultsBody, trendBody] = [h(".card-body"), h(".card-body"), h(".card-body")];
  const setupPrompt = h(
    ".setup-prompt",
    h("h1", "A new station"),
    h("p", "Six short steps take it from aiming the camera to going live."),
    h("a.button.primary.large", { href: "#setup" }, "Start the set-up"),
  );
  let result = null;
  let cachedExemplar = { id: null }; // avoids fetching the same image at each state update
  const teachButtons = renderTeachButtons(() => [result]);

  function renderNearestFault() {
    if (!result?.match) return renderEmptyState(result?.score == null ? "No nearest fault" : "No fault is taught yet");
    const { fault, distance, exemplar: id } = result.match;
    if (cachedExemplar.id !== id)
      cachedExemplar = { id, image: renderImage(`exemplars/${id}`, { width: 240, close_up: true }) };
    return [
      cachedExemplar.image,
      h(
        "",
        h("h2", "Nearest known fault"),
        h("strong.name", fault),
        h("span.muted", `distance ${formatScore(distance)}`),
      ),
    ];
  }

  subscribeToState((state) => {
    const [style, headline, detail] = describeState(state);
    result = state?.part;
    verdictPanel.className = `verdict ${style}${headline.length > 3 ? " long" : ""}`;
    setChildren(verdictPanel, h(".headline", renderIcon(style), headline), h("p", detail));
    const imageUrl = result && state.picture;
    if (imageUrl) {
      if (image.src !== imageUrl) image.src = imageUrl;
      const triggerText = result.trigger == null ? "" : ` · trigger ${result.trigger}`;
      const caption = `${formatTime(result.time)}${triggerText} · ${result.latency_ms.toFixed(0)} ms`;
      setChildren(viewport, image, h("span.caption", caption));
    } else if (state?.exemplars !== 0) setChildren(viewport, h(".no-image", renderIcon("camera"), "No image"));
    else if (!setupPrompt.isConnected) setChildren(viewport, setupPrompt);
    teachButtons.disabled = !imageUrl;
    setChildren(scoreCard, result?.score == null ? renderEmptyState("No score") : renderScoreGauge(result));
    setChildren(nearestFaultCard, renderNearestFault());
    setChildren(yieldBody, state ? renderYield(state.counters) : renderEmptyState("–"));
    setChildren(faultsBody, state ? renderParetoChart(state.counters.faults) : renderEmptyState("–"));
    setChildren(trendBody, state ? renderTrend(state.trend) : renderEmptyState("–"));
  }, signal);

  const resetButton =
    hasRole("operator") &&
    renderButton(".ghost.square.corner", resetCounters, { "aria-label": "Reset the counters" }, renderIcon("undo"));
  return h(
    ".live",
    viewport,
    h(".result-panel", verdictPanel, scoreCard, nearestFaultCard, hasRole("operator") && teachButtons),
    h(
      ".statistics",
      renderCard("Yield", resetButton, yieldBody),
      renderCard("Faults", faultsBody),
      renderCard("Score trend", trendBody),
    ),
  );
}
