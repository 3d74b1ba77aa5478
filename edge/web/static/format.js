// Formatting of numbers, times and text for display.

export const VERDICT_LABELS = { ok: "OK", nok: "NOK", error: "ERROR" };

export const formatScore = (score) => (score == null ? "–" : score.toFixed(2));
export const formatInteger = (value) => value.toLocaleString();
export const formatPercent = (fraction) => `${(100 * fraction).toFixed(1)}%`;
export const formatCount = (count, noun) => `${formatInteger(count)} ${noun}${count === 1 ? "" : "s"}`;

/** `time` is Unix time in seconds, or an ISO 8601 string. */
const parseTime = (time) => new Date(typeof time === "number" ? time * 1000 : time);
export const formatTime = (time) => parseTime(time).toLocaleTimeString([], { hourCycle: "h23" });
export const formatDateTime = (time) =>
  `${parseTime(time).toLocaleDateString([], { dateStyle: "medium" })}, ${formatTime(time)}`;

export const capitalizeText = (text) => text.charAt(0).toUpperCase() + text.slice(1);
