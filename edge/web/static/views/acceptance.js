// The active recipe's latest acceptance record, laid out for printing and signing.

import { getJson, renderImage } from "../api.js";
import { h, renderButton, renderEmptyState, renderHeading, renderIcon, renderProperties } from "../dom.js";
import { formatDateTime, formatInteger, formatPercent, formatScore } from "../format.js";

function renderRateRow(name, { count, of: total, low, high }) {
  const rateCells = total
    ? [formatPercent(count / total), `${formatPercent(low)} to ${formatPercent(high)}`]
    : ["–", "not measured"];
  const cells = [formatInteger(total), formatInteger(count), ...rateCells].map((text) => h("td", text));
  return h("tr", h("th", name), cells);
}

export async function renderAcceptanceView() {
  const record = await getJson("record");
  if (!record)
    return h(
      ".stack",
      renderHeading("Acceptance record"),
      renderEmptyState("A record is created when this recipe goes live after a shadow run."),
    );
  const { trial: shadowRun, settings } = record;
  const exemplarCounts = Object.entries(record.exemplars).map(([label, count]) => `${count} ${label}`);
  const thresholdSource = settings.threshold == null ? "chosen by the station" : "set manually";
  const headerCells = ["", "Parts", "Wrong verdicts", "Rate", "95% bounds"].map((text) => h("th", text));
  const signatureFields = ["Engineer", "Quality", "Date"].map((text) => h("span", text));
  const article = h(
    "article.acceptance-record",
    h(".space-between", h("h1", "Acceptance record"), h("img.logo", { src: "logo.svg", alt: "" })),
    record.superseded &&
      h("p.warning", "The recipe has changed since. These figures are for the revision named below."),
    h(
      ".space-between",
      renderProperties([
        ["Station", record.station],
        ["Recipe", `${shadowRun.recipe}, revision ${shadowRun.revision}`],
        ["Went live", `${formatDateTime(record.time)}, by ${record.who}`],
        ["Exemplars", exemplarCounts.join(", ")],
        ["Regions", `${settings.regions.length || "whole image"} to inspect, ${settings.ignore.length} to ignore`],
        ["Threshold", `${formatScore(record.threshold)}, ${thresholdSource}`],
        ["Encoder", `${record.encoder}, on ${record.backend}`],
      ]),
      record.reference && renderImage(`exemplars/${record.reference}`, { width: 480 }),
    ),
    h("h3", "Shadow run"),
    h(
      "table",
      h("tr", headerCells),
      renderRateRow("False rejects of good parts", shadowRun.false_rejects),
      renderRateRow("Escapes of faulty parts", shadowRun.escapes),
    ),
    h("p", `Marked by ${shadowRun.marked_by.join(", ") || "nobody"}. Each bound holds with 95% confidence.`),
    h(".signatures", signatureFields),
  );
  const printButton = renderButton(".primary", () => print(), renderIcon("print"), "Print");
  return h(".stack", renderHeading("", printButton), article);
}
