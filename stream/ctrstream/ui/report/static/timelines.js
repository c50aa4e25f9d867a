// The charts of an ad that share a time axis, by the id of their element.
function timelines(fleet, ad, { history, forecast, incidents }) {
  const { step } = fleet, { holidays, name } = ad.calendar, maxGap = fleet.hourly ? 12 * step : 4 * step;
  const layer = (rows, type, colour, more) => ({ type, colour, x: rows.time, maxGap, ...more });
  const band = (rows, prefix, colour, more) => layer(rows, "band", colour, { low: rows[`${prefix}_low`], high: rows[`${prefix}_high`], ...more });

  const daysOff = holidays.filter(([from, to]) => to > history.time[0] && from <= forecast.time.at(-1)).map((span) => span.map((time) => time - step / 2));
  const standing = incidents.filter(({ status }) => status !== "withdrawn"), drops = standing.map(({ onset, bucket }) => [onset, bucket + step]);
  const marks = (labelled) => [
    daysOff.length && { type: "marks", name: labelled && "Holiday", colour: "yellow", style: "strong", spans: daysOff },
    standing.length && Incidents.layer(standing, step, { name: labelled && "Incident", labelled }),
  ].filter(Boolean);
  const within = (spans, time) => spans.some(([from, to]) => from <= time && time < to);

  function hover(time) {
    const ahead = time > ad.last, rows = ahead ? forecast : history, row = Scales.bisect(rows.time, time);
    const limits = (prefix) => Format.range(rows[`${prefix}_low`][row], rows[`${prefix}_high`][row]);
    const estimate = (value, prefix) => [Format.percent(rows[value][row]), limits(prefix)];
    const title = [name(time, { weekday: true }), within(holidays, time) && "holiday", within(drops, time) && "incident"].filter(Boolean).join(" · ");
    const trend = ["Trend", Format.percent(rows.trend_ctr[row])];
    if (ahead) return { title, rows: [["Forecast", ...estimate("ctr", "ctr")], ["With its own noise", "", limits("expected")], trend] };
    return { title, rows: [
      ["Observed", Format.percent(rows.observed[row]), `${Format.count(rows.clicks[row])} / ${Format.count(rows.impressions[row])}`],
      rows.impressions[row] && ["Expected", "", limits("expected")],
      ["Filtered", ...estimate("ctr", "ctr")],
      ["Smoothed", ...estimate("smoothed_ctr", "smoothed")],
      trend,
      rows.holiday_effect[row] && ["Holiday effect", Format.change(Data.changeOf(rows.holiday_effect[row], rows.trend_ctr[row]))],
      rows.impressions[row] && ["Residual", Format.points(rows.residual[row], rows.ctr[row])],
    ].filter(Boolean) };
  }

  // One click in two impressions must not flatten everything else, so the scale follows the better-measured buckets.
  const typical = history.impressions.filter(Boolean).sort(), few = Math.min(typical[typical.length >> 1] / 4, 200);
  const telling = (values) => layer(history, "room", null, { y: values.map((value, row) => (history.impressions[row] > few ? value : NaN)), fit: 0.97 });
  const points = (values, colour, label) => layer(history, "points", colour, { y: values, name: label, fit: 0 });
  const residuals = (unexpected) => history.residual.map((value, row) => (history.unexpected[row] === unexpected ? value : NaN));
  const leastStep = Math.max(ad.ctr / 500, 1e-6); // A finer scale would show the rounding, and its labels would not fit.
  const rates = { format: Format.percentTick, floor: 0, leastStep };

  return {
    ctr: { label: "Observed, filtered, smoothed and forecast CTR", height: 314, y: rates, hover, layers: [
      ...marks(true),
      band(history, "ctr", "blue", { name: "Filtered", fit: 0.5 }),
      band(history, "smoothed", "orange", { name: "Smoothed", style: "faint", fit: 0.9 }),
      band(forecast, "expected", "purple", { name: "Forecast", style: "faint", fit: 0 }),
      band(forecast, "ctr", "purple", { name: "Forecast", fit: 0.2 }),
      layer(history, "line", "blue", { name: "Filtered", y: history.ctr, fit: 0.96 }),
      layer(history, "line", "orange", { name: "Smoothed", y: history.smoothed_ctr, style: "thin" }),
      layer(forecast, "line", "purple", { name: "Forecast", y: forecast.ctr, style: "dashed" }),
      { ...telling(history.observed), name: "Observed" },
      points(history.observed, "ink", "Observed"),
    ] },
    impressions: { label: "Impressions", height: 96, y: { format: Format.compact, include: [0, 1], floor: 0, leastStep: 1 }, hover, layers: [
      ...marks(false),
      layer(history, "bars", "pale", { y: history.impressions }),
    ] },
    trend: { label: "Trend", height: 140, y: rates, hover, layers: [
      ...marks(false),
      layer(history, "line", "green", { y: history.trend_ctr }),
      layer(forecast, "line", "purple", { y: forecast.trend_ctr, style: "dashed" }),
    ] },
    residuals: { label: "Residuals", height: 140, y: { format: Format.pointsTick, include: [0], leastStep }, hover, layers: [
      ...marks(false),
      telling(history.residual),
      points(residuals(0), "ink", "Inside the band expected beforehand"),
      points(residuals(1), "red", "Outside it"),
    ] },
  };
}
