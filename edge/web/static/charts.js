// Small charts, built from SVG and <div> elements.

import { h, renderEmptyState } from "./dom.js";
import { formatInteger, formatPercent, formatScore } from "./format.js";

const MIN_TREND_SLOTS = 40;

const toCssPercent = (fraction) => `${(100 * fraction).toFixed(2)}%`;

/** Map a normalized score (0: typical good part, 1: threshold) to [0, 1], with the threshold at 0.5. */
const toAxisPosition = (normalizedScore) =>
  normalizedScore > 1 ? 0.97 - 0.47 / Math.sqrt(normalizedScore) : Math.max(0.03, 0.15 + 0.35 * normalizedScore);

export function renderScoreGauge({ score, threshold, nearness: normalizedScore, verdict }) {
  return h(
    ".gauge",
    h(
      ".space-between",
      h("span", "Score ", h("strong", formatScore(score))),
      h("span.muted", `Threshold ${formatScore(threshold)}`),
    ),
    normalizedScore != null &&
      h(".track", h(`.marker.${verdict}`, { style: { left: toCssPercent(toAxisPosition(normalizedScore)) } })),
  );
}

/** Plot [normalizedScore, verdict] pairs, oldest first. Rejects are crosses, so that color is not the only cue. */
export function renderTrend(points) {
  if (!points.length) return renderEmptyState("No scores yet");
  const renderPoint = ([normalizedScore, verdict], index) =>
    h(
      "svg",
      {
        x: toCssPercent(1 - (points.length - index - 0.5) / Math.max(points.length, MIN_TREND_SLOTS)),
        y: toCssPercent(1 - toAxisPosition(normalizedScore)),
      },
      verdict === "ok" ? h("circle", { r: 2.5 }) : h("path", { d: "M-3-3l6 6m0-6l-6 6" }),
    );
  return h(
    "svg.trend",
    { role: "img", "aria-label": "Recent scores" },
    h("line", { x1: 0, x2: "100%", y1: "50%", y2: "50%" }),
    h("text", { x: 0, y: "50%", dy: -5 }, "threshold"),
    points.map(renderPoint),
  );
}

/** Plot { fault: count }, most frequent first, with cumulative percentages. The last of `maxRows` sums the rest. */
export function renderParetoChart(faultCounts, maxRows = 4) {
  let bars = Object.entries(faultCounts).sort((a, b) => b[1] - a[1]);
  if (!bars.length) return renderEmptyState("No rejects yet");
  const sumCounts = (entries) => entries.reduce((total, [, count]) => total + count, 0);
  if (bars.length > maxRows)
    bars = [...bars.slice(0, maxRows - 1), [`${bars.length - maxRows + 1} others`, sumCounts(bars.slice(maxRows - 1))]];
  const maxCount = Math.max(...bars.map(([, count]) => count));
  return h(
    ".pareto",
    bars.map(([name, count], index) => [
      h("span.name", name),
      h(".bar", { style: { width: toCssPercent(count / maxCount) } }),
      h("strong", formatInteger(count)),
      h("span.muted", `${Math.round((100 * sumCounts(bars.slice(0, index + 1))) / sumCounts(bars))}%`),
    ]),
  );
}

/** Return conversions between scores and [0, 1]: about linear up to `threshold`, and logarithmic above it (asinh). */
export function createScoreAxis(scores, threshold) {
  const minScore = Math.min(threshold, ...scores);
  const scale = threshold - minScore || 1;
  const compressScore = (score) => Math.asinh((score - minScore) / scale);
  const [start, end] = [-0.2, compressScore(Math.max(threshold, ...scores)) + 0.3];
  return {
    toPosition: (score) => (compressScore(score) - start) / (end - start),
    toScore: (position) => minScore + scale * Math.sinh(start + position * (end - start)),
  };
}

/** Plot `positions` in [0, 1). Bar heights follow the square root of the count, so that single parts stay visible. */
export function renderHistogram(positions, binCount = 60) {
  const counts = Array(binCount).fill(0);
  for (const position of positions) counts[Math.floor(position * binCount)] += 1;
  const maxCount = Math.max(...counts, 1);
  return h(
    ".bins",
    counts.map((count) => h("i", { style: { height: toCssPercent(Math.sqrt(count / maxCount)) } })),
  );
}

/** Show an error count with its 95% confidence bounds. `partKind` is "good" or "faulty". */
export function renderErrorRate({ count, of: total, low, high }, partKind) {
  if (!total) return [h(".metric.muted", "–"), h("p.muted", `No ${partKind} parts marked yet`)];
  return [
    h(".metric", `${formatInteger(count)} of ${formatInteger(total)}`, h("small", ` ${partKind} parts`)),
    h(".interval", h("i", { style: { left: toCssPercent(low), width: toCssPercent(high - low) } })),
    h("p.muted", `95% bounds: ${formatPercent(low)} to ${formatPercent(high)}`),
  ];
}
