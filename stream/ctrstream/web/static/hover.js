// The values of the bucket under the pointer, or of the one that the arrow keys have reached.

import { $, html, patch } from "./dom.js";
import { band, count, rate, share } from "./format.js";

const GAP = 14;
const [chart, tooltip] = [$("#chart"), $("#tooltip")];
let drawn = null;
let position = null; // In pixels, so that the cursor stays under the pointer while the window moves on.

export function setHoverable(points, { x, y }, clock) {
  drawn = { points, clock, y, places: points.map((point) => x(point.time)) };
  moveTo(position);
}

function nearest() {
  const distances = drawn.places.map((place) => Math.abs(place - position));
  return distances.indexOf(Math.min(...distances));
}

function moveTo(pixels) {
  if (!drawn) return;
  position = pixels;
  tooltip.hidden = position === null;
  $("#cursor").classList.toggle("shown", position !== null);
  if (position === null) return;
  const index = nearest();
  const [point, place] = [drawn.points[index], drawn.places[index]];
  for (const end of ["x1", "x2"]) $("#cursor").setAttribute(end, place);
  const title = drawn.clock.long(point.bucket) + (point.complete === false ? " (incomplete)" : "");
  patch(tooltip, [html("b", {}, title), ...values(point)]);
  tooltip.classList.toggle("low", drawn.y(point.ctr) < chart.clientHeight / 2);
  const fitsRight = place + GAP + tooltip.offsetWidth <= chart.clientWidth;
  tooltip.style.left = `${fitsRight ? place + GAP : Math.max(place - GAP - tooltip.offsetWidth, 0)}px`;
}

function values(point) {
  const entry = (key, name, value, note = "") => [
    html("span", {}, html("i", { class: `key ${key}` }), name),
    html("span", {}, value),
    html("small", {}, note),
  ];
  if (point.horizon) return entry("forecast", "Forecast", rate(point.ctr), band(point.ctr_low, point.ctr_high));
  const counts = `${count(point.clicks)} of ${count(point.impressions)}`;
  return [
    ...entry("observed", "Observed", point.impressions ? rate(point.observed) : "–", counts),
    ...entry("filtered", "Filtered", rate(point.ctr), band(point.ctr_low, point.ctr_high)),
    ...entry("smoothed", "Smoothed", rate(point.smoothed_ctr), band(point.smoothed_low, point.smoothed_high)),
    ...entry("incident", "Drop probability", share(point.drop_probability)),
  ];
}

for (const type of ["pointermove", "pointerdown"]) {
  chart.addEventListener(type, (event) => moveTo(event.clientX - chart.getBoundingClientRect().left));
}
chart.addEventListener("pointerleave", (event) => event.pointerType === "touch" || moveTo(null));
chart.addEventListener("blur", () => moveTo(null));
chart.addEventListener("keydown", (event) => {
  if (event.key === "Escape") moveTo(null);
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || !drawn) return;
  event.preventDefault();
  const index = position === null ? drawn.points.findLastIndex((point) => !point.horizon) : nearest() + step;
  moveTo(drawn.places[index] ?? position);
});
