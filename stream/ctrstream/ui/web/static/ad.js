// The selected ad: its figures and its chart.

import { newestOnly } from "./api.js";
import { chartOf } from "./chart.js";
import { $, tell, verbatim } from "./dom.js";

const { figure, html, patch } = Dom;
const { compact, count, percent, range, share } = Format;
const chart = new Chart($("#chart"));
const get = newestOnly();
let shown = null;

export async function showAd(adId, clock) {
  $("#ad").ariaBusy = adId !== shown;
  let answer;
  try {
    answer = await get("window", { ad_id: adId });
  } catch (error) {
    // While only the connection is at fault, the last chart is still the best there is.
    if (adId === shown && !error.status) return;
    answer = { warning: error.message };
  }
  if (!answer) return;
  const { rows, forecast, incidents = [], warning } = answer;
  const open = incidents.find((incident) => incident.status === "open");
  shown = adId;
  document.title = `${adId} · ctronline`;
  $("#ad").ariaBusy = false;
  $("#ad-body").hidden = !rows;
  tell($("#ad-notice"), warning);
  patch($("#ad-name"), [verbatim(adId)]);
  patch($("#ad-state"), rows ? state(rows.at(-1), open, clock) : []);
  if (!rows) return;
  patch($("#ad-figures"), figures(rows.findLast((row) => row.complete) ?? rows.at(-1), forecast[0], open, clock));
  chart.draw(chartOf(answer, clock));
}

function state(newest, open, clock) {
  return [
    open && html("span", { class: "tag open" }, `${Incidents.title(open)} since ${clock.short(open.onset)}`),
    html("span", { class: "muted" }, clock.long(newest.bucket)),
  ];
}

function figures(row, next, open, clock) {
  return [
    figure("CTR", percent(row.ctr), range(row.ctr_low, row.ctr_high)),
    figure("Observed", percent(row.clicks / row.impressions), `${compact(row.clicks)} of ${compact(row.impressions)}`),
    figure(`Next ${clock.interval}`, percent(next.ctr), range(next.ctr_low, next.ctr_high)),
    open
      ? figure(Incidents.isSpike(open) ? "Spike" : "Drop", Incidents.change(open), `${count(Math.abs(open.clicks_lost))} ${Incidents.clicksWord(open)}`, "bad")
      : figure("Drop probability", share(row.drop_probability), "no open incident"),
  ];
}
