// The panel about one ad or group.
const byId = (id) => document.getElementById(id);

function showFigures(id, figures) {
  byId(id).replaceChildren(...figures.map((figure) => Dom.figure(...figure)));
}

/** Gives the function that shows one. `find` searches the table. */
function adPanel(fleet, find) {
  const { step, interval } = fleet, ranges = fleet.hourly ? [3, 14, Infinity] : [30, 180, Infinity]; // In days.
  const charts = Object.fromEntries(["ctr", "impressions", "trend", "residuals", "weekdays", "hours"].map((id) => [id, new Chart(byId(id))]));
  let wanted, days = ranges[1];
  byId("hours").parentElement.hidden = !fleet.hourly;
  byId("terms").append(...Terms.explained("Observed", "Filtered", "Smoothed"));
  byId("lag").textContent = Format.counted(fleet.lag, interval);

  function describe(ad, { history, forecast }) {
    const { name, timezone } = ad.calendar, known = ad.ctr !== null;
    const estimate = (ctr, rows) => (known ? [Format.percent(ctr), Format.range(rows.ctr_low.at(-1), rows.ctr_high.at(-1))] : ["–"]);
    byId("ad-id").textContent = ad.name;
    byId("trail").replaceChildren(...Route.trail(ad.subject, ad.labels, (label) => fleet.groups.some((group) => group.ad_id === label)));
    byId("members").replaceChildren(...members(fleet, ad, find));
    byId("ad-scope").textContent = `${name(ad.first)} to ${name(ad.last)} (${timezone}) · ${Format.counted(ad.rows, interval)} with events`;
    showFigures("ad-figures", [
      ["Latest CTR", ...estimate(ad.ctr, history)],
      [`${Format.counted(forecast.time.length, interval)} later`, ...estimate(forecast.ctr.at(-1), forecast)],
      ["Trend, last 7 days", Format.change(ad.change), known && `now ${Format.percent(history.trend_ctr.at(-1))}`],
      ["Overall", Format.percent(ad.clicks / ad.impressions), `${Format.compact(ad.clicks)} of ${Format.compact(ad.impressions)}`],
      ["In 95% band", Format.share(1 - ad.unexpected / ad.judged), `of ${Format.counted(ad.judged, interval)}`],
    ]);
    const over = history.clicks.filter((clicks, row) => clicks > history.impressions[row]).length;
    const notes = [
      !known && "This ad has no impressions, so the charts show only what is assumed of a new ad.",
      over && `Clicks exceed impressions in ${Format.counted(over, interval)}. The estimates count at most one click for each impression.`,
      history.time.length < ad.rows && `To keep this page small, the charts show only the newest ${Format.counted(history.time.length, interval)} with events. Estimates and totals use all of them.`,
    ].filter(Boolean);
    byId("ad-notice").textContent = notes.join(" ");
    byId("ad-notice").hidden = !notes.length;
  }

  function drawTimelines(ad, series, specs, zoomed = null) {
    const start = series.history.time[0] - step / 2, stop = series.forecast.time.at(-1) + step / 2;
    const [from, to] = zoomed ?? [ad.last + step / 2 - days * Data.DAY, stop];
    const x = { domain: [Math.max(from, start), Math.min(to, stop)], step, zone: ad.calendar.zone };
    const zoom = (domain) => drawTimelines(ad, series, specs, domain?.[1] > start ? domain : null);
    for (const [id, spec] of Object.entries(specs)) charts[id].draw({ ...spec, x, zoom, start: ad.last });
    Object.assign(byId("unzoom"), { hidden: !zoomed, onclick: () => zoom(null) });
    ranges.forEach((range, index) => {
      const button = byId("ranges").children[index];
      button.ariaPressed = String(!zoomed && range === days);
      button.onclick = () => {
        days = range;
        zoom(null);
      };
    });
    return zoom;
  }

  byId("ranges").append(...ranges.map((range) => Dom.html("button", {}, range < Infinity ? `${range} days` : "All")));
  return async (ad, isWanted) => {
    wanted = ad;
    const series = await Data.series(ad);
    if (wanted !== ad) return; // Another was chosen meanwhile.
    describe(ad, series);
    const zoom = drawTimelines(ad, series, timelines(fleet, ad, series)), around = (fleet.hourly ? 48 : 21) * step;
    for (const [id, spec] of Object.entries(effects(fleet, ad, series))) charts[id].draw(spec);
    const zoomButton = ({ onset, bucket }) => Dom.html("button", { onclick: () => zoom([onset - around, bucket + around]) }, "Zoom");
    byId("incidents").querySelector("small").textContent = series.incidents.length ? "unusual, lasting changes" : "none";
    byId("incidents").lastChild.replaceChildren(...Stories.list(series.incidents, ad.calendar.name, zoomButton));
    if (!isWanted) return;
    charts.ctr.focus();
    byId("ad-id").scrollIntoView({ block: "nearest" });
  };
}
