// The last two set-up steps: a shadow run that compares verdicts with an operator's labels, and going live.

import { fetchJson, getJson, hasRole, renderImage } from "../api.js";
import { renderErrorRate } from "../charts.js";
import { confirmAction } from "../dialogs.js";
import { h, renderButton, renderCard, renderIcon, setChildren } from "../dom.js";
import { formatCount } from "../format.js";
import { sleep } from "../live-state.js";

const POLL_INTERVAL_MS = 1000;

const renderRateCards = (summary) => [
  renderCard("False rejects", renderErrorRate(summary.false_rejects, "good")),
  renderCard("Escapes", renderErrorRate(summary.escapes, "faulty")),
];

/** Resolve with true if the user confirmed and the mode was set. */
async function setMode(mode, title, text, actionLabel) {
  if (!(await confirmAction(title, text, actionLabel))) return false;
  await fetchJson("PUT", "mode", { mode });
  return true;
}

export async function renderShadowRunStep({ signal, reload }) {
  const [viewport, rates, pendingCount] = [h(".viewport"), h(".rates"), h("p.muted")];
  let resultId; // the displayed result: undefined until one is selected, and null if none is unlabeled
  let latestRequestId = 0;
  const labelResult = (faulty) => fetchJson("PUT", `trial/${resultId}`, { faulty }).then(refreshSummary);
  const labelButtons = h(
    "fieldset.button-pair",
    renderButton(".large.good", () => labelResult(false), renderIcon("ok"), "It is good"),
    renderButton(".large.fault", () => labelResult(true), renderIcon("nok"), "It is faulty"),
  );

  async function refreshSummary() {
    const requestId = ++latestRequestId;
    const summary = await getJson("trial");
    if (requestId !== latestRequestId) return summary;
    const { unmarked: unlabeledIds } = summary;
    setChildren(rates, renderRateCards(summary));
    setChildren(pendingCount, `${formatCount(unlabeledIds.length, "part")} to mark`);
    if (!unlabeledIds.includes(resultId) && (resultId !== null || unlabeledIds.length)) {
      // The verdict and the heat map are hidden, because they would bias the operator's label.
      resultId = unlabeledIds[0] ?? null;
      if (resultId === null) setChildren(viewport, h(".no-image", renderIcon("idle"), "Send parts past the camera"));
      else setChildren(viewport, renderImage(`results/${resultId}`), h("span.caption", `Result ${resultId}`));
    }
    labelButtons.disabled = resultId === null;
    return summary;
  }

  async function pollSummary() {
    while (!signal.aborted) {
      await sleep(POLL_INTERVAL_MS);
      await refreshSummary().catch(() => {}); // the status bar reports a lost connection
    }
  }

  const showLatestResult = () => {
    resultId = undefined;
    return refreshSummary();
  };
  const { mode } = await refreshSummary();
  pollSummary();
  const explanation = "In shadow mode the station inspects every part, but the PLC gets no pass code.";
  const startShadowMode = () => setMode("shadow", "Start shadow mode?", explanation, "Start").then(reload);
  const controls =
    mode === "shadow"
      ? [
          h("p", "Run parts that were not taught, and mark each part once as good or faulty."),
          labelButtons,
          h(".space-between", pendingCount, renderButton("", showLatestResult, "Show the newest")),
        ]
      : [
          h("p", explanation),
          hasRole("engineer")
            ? renderButton(".primary.large", startShadowMode, "Start shadow mode")
            : h("p.warning", "An engineer starts it."),
        ];
  return { viewport, sidePanel: [controls, rates] };
}

export async function renderGoLiveStep() {
  const summary = await getJson("trial");
  const goLive = async () => {
    const text =
      "From the next part on, the station's verdicts decide what passes. The figures are stored as the acceptance record.";
    if (await setMode("live", "Go live?", text, "Go live")) location.hash = "#record";
  };
  const action = hasRole("engineer")
    ? renderButton(".primary.large", goLive, "Go live…")
    : h("p.warning", "An engineer takes the station live.");
  const sidePanel = [
    h(
      "p",
      `These figures hold for revision ${summary.revision} of ${summary.recipe}. Teaching creates a new revision, which resets them.`,
    ),
    h("p", "Decide by the upper bounds. More parts bring them down."),
    summary.mode === "shadow" ? action : h("strong", "The station is live."),
    h("a.button", { href: "#record" }, renderIcon("print"), "Acceptance record"),
  ];
  return { viewport: h(".rates.large", renderRateCards(summary)), sidePanel };
}
