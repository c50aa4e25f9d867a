// An ad's or a group's window and forecast, as a spec for the shared chart.

const { compact, count, percent, percentTick, range, share } = Format;
const [FILTERED, FORECAST] = ["Filtered, 95% band", "Forecast, 95% band"];

export function chartOf({ rows, forecast, incidents }, clock) {
  const place = (row) => ({ ...row, time: Date.parse(row.bucket), observed: row.clicks / row.impressions });
  const [past, future] = [rows.map(place), forecast.map(place)];
  const [points, onward] = [[...past, ...future], [past.at(-1), ...future]];
  const { step, zone, day } = clock;
  return {
    label: "CTR over time",
    legend: ["Observed", FILTERED, "Smoothed", FORECAST, "Incident", "Impressions"],
    x: { domain: [points[0].time - step / 2, points.at(-1).time + step / 2], step, zone, date: day },
    y: { format: percentTick, include: [0], floor: 0, leastStep: 1e-6, mostTicks: 7 },
    start: past.at(-1).time,
    hover: (time) => tip(points.find((point) => point.time === time), clock),
    // The odd spike, and a forecast's widening band, may leave the chart rather than flatten it.
    layers: [
      Incidents.layer(incidents, step, { name: "Incident" }),
      layer("strip", past, "impressions", { name: "Impressions", colour: "pale", format: compact }),
      band(past, { name: FILTERED, colour: "blue", fit: 0.6 }),
      band(onward, { name: FORECAST, colour: "purple", fit: 0 }),
      layer("line", onward, "ctr", { name: FORECAST, colour: "purple", style: "dashed" }),
      layer("line", past, "ctr", { name: FILTERED, colour: "blue" }),
      layer("line", past, "smoothed_ctr", { name: "Smoothed", colour: "orange", style: "thin" }),
      dots(past.filter((point) => point.complete), { fit: 0.8 }),
      dots(past.filter((point) => !point.complete), { fit: 0, style: "incomplete" }),
    ],
  };
}

const column = (points, name) => points.map((point) => point[name]);

const layer = (type, points, name, more) => ({ type, x: column(points, "time"), y: column(points, name), ...more });

const dots = (points, more) => layer("points", points, "observed", { name: "Observed", colour: "ink", ...more });

const band = (points, more) =>
  ({ type: "band", x: column(points, "time"), low: column(points, "ctr_low"), high: column(points, "ctr_high"), ...more });

function tip(point, clock) {
  const title = clock.long(point.bucket) + (point.complete === false ? " (incomplete)" : "");
  const estimate = [percent(point.ctr), range(point.ctr_low, point.ctr_high)];
  const rows = point.horizon
    ? [["Forecast", ...estimate, FORECAST]]
    : [
        ["Observed", percent(point.observed), `${count(point.clicks)} of ${count(point.impressions)}`],
        ["Filtered", ...estimate, FILTERED],
        ["Smoothed", percent(point.smoothed_ctr), range(point.smoothed_low, point.smoothed_high)],
        ["Drop probability", share(point.drop_probability), "", "Incident"],
      ];
  return { title, rows, avoid: point.ctr };
}
