// An ad's window and forecast as SVG.

import { $, patch, svg } from "./dom.js";
import { STATUS, compact, fall, roundRate } from "./format.js";
import { setHoverable } from "./hover.js";
import { linear, rateTicks, timeTicks } from "./scales.js";

const MARGIN = { left: 52, right: 6, top: 22, bottom: 24 };
const VOLUME = { height: 34, gap: 14 };
const MARK_LABEL_WIDTH = 116;

let redraw = () => {};
new ResizeObserver(() => redraw()).observe($("#plot"));

export function showChart(answer, clock) {
  redraw = () => draw(answer, clock);
  redraw();
}

function draw({ rows, forecast, incidents }, clock) {
  const { width, height } = $("#plot").getBoundingClientRect();
  if (!width) return;
  const place = (row) => ({ ...row, time: Date.parse(row.bucket), observed: row.clicks / row.impressions });
  const [past, future] = [rows.map(place), forecast.map(place)];
  const points = [...past, ...future];
  const [first, last, ticks] = [points[0].time, points.at(-1).time, rateTicks(points)];
  const box = { left: MARGIN.left, right: width - MARGIN.right, top: MARGIN.top, floor: height - MARGIN.bottom };
  box.bottom = box.floor - VOLUME.height - VOLUME.gap;
  const x = linear(first - clock.step / 2, last + clock.step / 2, box.left, box.right);
  const y = linear(0, ticks.at(-1), box.bottom, box.top);
  const frame = { ...box, x, y, slot: x(clock.step) - x(0) };
  const onward = [past.at(-1), ...future];

  patch($("#chart"), [
    svg("clipPath", { id: "inside" }, rectangle("", box.left, box.right, box.top, box.bottom)),
    svg("g", {}, incidentMarks(incidents, frame)),
    svg("g", {}, axes(ticks, timeTicks(first, last, box.right - box.left, clock), frame)),
    svg("g", {}, volume(past, frame)),
    svg(
      "g",
      { "clip-path": "url(#inside)" },
      band("filtered", past, frame),
      band("forecast", onward, frame),
      line("forecast", onward, "ctr", frame),
      line("filtered", past, "ctr", frame),
      line("smoothed", past, "smoothed_ctr", frame),
    ),
    svg("g", {}, past.filter((point) => point.impressions).map((point) => dot(point, frame))),
    svg("line", { id: "cursor", y1: box.top, y2: box.floor }),
  ]);
  setHoverable(points, frame, clock);
}

const rectangle = (kind, left, right, top, bottom) =>
  svg("rect", { class: kind, x: left, y: top, width: right - left, height: bottom - top });

const label = (kind, x, y, text) => svg("text", { class: kind, x, y }, text);

const trace = (points, name, { x, y }) =>
  points.map((point) => `${x(point.time).toFixed(1)},${y(point[name]).toFixed(1)}`).join(" ");

const line = (kind, points, name, frame) => svg("polyline", { class: `line ${kind}`, points: trace(points, name, frame) });

const band = (kind, points, frame) =>
  svg("polygon", {
    class: `band ${kind}`,
    points: `${trace(points, "ctr_high", frame)} ${trace(points.toReversed(), "ctr_low", frame)}`,
  });

/** A point above the chart becomes an arrow at its edge. */
function dot(point, { x, y, top, slot }) {
  const [cx, cy] = [x(point.time), y(point.observed)];
  const kind = point.complete ? "observed" : "observed incomplete";
  if (cy < top) return svg("path", { class: kind, d: `M${cx},${top}l4,7h-8z` });
  return svg("circle", { class: kind, cx, cy, r: Math.max(1.4, Math.min(slot / 3.5, 2.8)) });
}

function axes(rates, times, { x, y, left, right, floor }) {
  return [
    ...rates.map((rate) => svg("line", { class: "grid", x1: left, x2: right, y1: y(rate), y2: y(rate) })),
    ...rates.map((rate) => label("end", left - 8, y(rate) + 4, roundRate(rate))),
    ...times.filter(([time]) => x(time) < right - 16).map(([time, text]) => label("middle", x(time), floor + 18, text)),
  ];
}

function volume(points, { x, left, floor, slot }) {
  const most = Math.max(...points.map((point) => point.impressions), 1);
  const [y, half] = [linear(0, most, floor, floor - VOLUME.height), Math.min(slot * 0.36, 8)];
  return [
    label("end", left - 8, y(most) + 8, compact(most)),
    ...points.map(({ time, impressions }) => rectangle("volume", x(time) - half, x(time) + half, y(impressions), floor)),
  ];
}

/** Shaded from the onset, with a line where the incident opened. Where labels would collide, the newer one stays. */
function incidentMarks(incidents, { x, left, right, top, bottom, slot }) {
  let free = right;
  return incidents.toSorted((a, b) => b.onset.localeCompare(a.onset)).flatMap((incident) => {
    const [onset, opened, newest] = [incident.onset, incident.opened, incident.bucket].map((each) => x(Date.parse(each)));
    const [from, to] = [Math.max(onset - slot / 2, left), newest + slot / 2];
    if (to <= from) return [];
    const kind = incident.status === "open" ? "incident" : "incident ended";
    const at = Math.min(from, right - MARK_LABEL_WIDTH);
    const fits = at + MARK_LABEL_WIDTH <= free;
    if (fits) free = at;
    return [
      rectangle(kind, from, to, top, bottom),
      opened >= left && svg("line", { class: kind, x1: opened, x2: opened, y1: top, y2: bottom }),
      fits && label(kind, at, top - 7, `${fall(incident)} ${STATUS[incident.status].toLowerCase()}`),
    ];
  });
}
