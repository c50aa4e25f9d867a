// Whether the page is live, when data last came, and how clicks stand.

import { $, tell } from "./dom.js";

const { figure } = Dom;
const WORKERS_PATIENCE_SECONDS = 60;
const UNITS = [["day", 2 * 86_400, 86_400], ["hour", 2 * 3600, 3600], ["minute", 120, 60], ["second", 0, 1]];
let lastData = null; // By this browser's clock.

function span(seconds) {
  const [unit, , length] = UNITS.find(([, least]) => Math.max(seconds, 0) >= least);
  return Format.counted(Math.round(Math.max(seconds, 0) / length), unit);
}

export function setStatus(text, kind, problem = "") {
  tell($("#status"), text);
  $("#status").className = `status ${kind}`;
  tell($("#problem"), problem);
  tell($("#freshness"), lastData ? `Data came ${span((Date.now() - lastData) / 1000)} ago` : "");
}

/** After a refresh in which every request was answered. */
export function showLiveness({ source, data_age: dataAge, reading_age: readingAge, clicks }) {
  lastData = dataAge === null ? null : Date.now() - 1000 * dataAge;
  if (readingAge !== null && readingAge < WORKERS_PATIENCE_SECONDS) setStatus("Live", "live");
  else if (source === "demo") setStatus("The stream has ended", "");
  else setStatus(readingAge === null ? "No worker is reading" : `Workers stopped or are behind, for ${span(readingAge)}`, "down");
  const stall = `The whole fleet's clicks have stalled for ${span(clicks.stalled_seconds)}, while impressions go on. Estimates hold their forecasts, and ads raise no incidents.`;
  tell($("#stall"), clicks.stalled_seconds ? stall : "");
}

export function delayFigure({ is_known: isKnown, median_seconds: median, complete_seconds: complete }) {
  if (!isKnown) return figure("Click delay", "Learning", "new buckets wait");
  return complete ? figure("Click delay", span(median), `98% within ${span(complete)}`) : figure("Click delay", "None");
}
