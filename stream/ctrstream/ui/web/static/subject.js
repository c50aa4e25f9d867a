// The chosen ad or group: its figures, its chart and its incidents.

import { newestOnly } from "./api.js";
import { chartOf } from "./chart.js";
import { $, tell } from "./dom.js";

const { figure, html, patch, verbatim } = Dom;
const { compact, count, percent, range, share } = Format;
const chart = new Chart($("#chart"));
const get = newestOnly();
let shown = null;
let isAwaited = false;

$("#terms").append(...Terms.explained("Observed", "Filtered", "Smoothed"));

/** Someone has chosen it. Until it comes, nothing of another may pass for it. */
export function turnToSubject() {
  if (!Route.same(Route.current(), shown)) showNothing(Route.current(), "Loading…");
  isAwaited = true;
  $("#ad").scrollIntoView({ block: $("#ad").getBoundingClientRect().top < 0 ? "start" : "nearest" });
}

/** Throws if the server could not answer. */
export async function showSubject(clock, groupBy) {
  const subject = Route.current();
  let answer;
  try {
    answer = await (subject.ad ? get("window", { ad_id: subject.ad }) : get("group-window", { group: subject.group }));
  } catch (error) {
    if (error.status !== 404 && error.status !== 422) throw error;
    const isEarly = Route.same(subject, Route.FLEET);
    return showNothing(subject, isEarly ? "The fleet's sum appears once a worker has added up its first bucket. Choose an ad meanwhile." : error.message);
  }
  if (!answer || !Route.same(subject, Route.current())) return;
  const { rows, forecast, incidents, warning, labels, silent } = answer;
  const open = incidents.find((incident) => incident.status === "open");
  const pairs = Object.entries(labels).map((pair) => pair.join("="));
  showHeading(subject, Route.trail(subject, pairs, (pair) => groupBy.includes(pair.split("=")[0])));
  shown = subject;
  $("#ad-body").hidden = false;
  tell($("#ad-notice"), [silent && `Silent: it has had no events since ${clock.long(rows.at(-1).bucket)}. These figures are from then.`, warning].filter(Boolean).join(" "));
  patch($("#ad-state"), [
    silent && html("span", { class: "tag" }, "Silent"),
    open && Incidents.tag(open, `${Incidents.title(open)} since ${clock.short(open.onset)}`),
    html("span", { class: "muted" }, clock.long(rows.at(-1).bucket) + (rows.at(-1).complete ? "" : ", incomplete")),
  ]);
  patch($("#ad-figures"), figures(rows, forecast[0], open, clock));
  chart.draw(chartOf(answer, clock));
  const whereabouts = ({ bucket }) => bucket < rows[0].bucket && html("small", {}, `before this chart, which begins on ${clock.short(rows[0].bucket)}`);
  patch($("#stories"), Stories.list(incidents, clock.short, whereabouts));
  if (isAwaited) {
    chart.focus();
    $("#ad").scrollIntoView({ block: "nearest" });
  }
  isAwaited = false;
}

/** For when no answer comes. */
export function giveUpOnSubject() {
  if (!Route.same(Route.current(), shown)) showNothing(Route.current(), "It cannot be shown while the page is not live.");
}

function showHeading(subject, trail) {
  document.title = `${Route.name(subject)} · ctronline`;
  patch($("#ad-name"), [verbatim(Route.name(subject))]);
  patch($("#trail"), trail);
}

function showNothing(subject, why) {
  shown = null;
  showHeading(subject, Route.trail(subject, []));
  patch($("#ad-state"), []);
  $("#ad-body").hidden = true;
  tell($("#ad-notice"), why);
}

/** Each names its own bucket, since the newest may be incomplete. */
function figures(rows, next, open, clock) {
  const newest = rows.at(-1), row = rows.findLast((each) => each.complete) ?? newest;
  const counts = `${compact(newest.clicks)} of ${compact(newest.impressions)}`;
  return [
    figure(`CTR, ${clock.short(row.bucket)}`, percent(row.ctr), range(row.ctr_low, row.ctr_high)),
    figure(`Observed${newest.complete ? "" : " so far"}, ${clock.short(newest.bucket)}`, percent(newest.clicks / newest.impressions), counts + (newest.complete ? "" : ", more to come")),
    figure(`Forecast, ${clock.short(next.bucket)}`, percent(next.ctr), range(next.ctr_low, next.ctr_high)),
    open
      ? figure(Incidents.title(open), Incidents.change(open), `${count(Math.abs(open.clicks_lost))} ${Incidents.clicksWord(open)}`, Incidents.isSpike(open) ? "" : "bad")
      : figure(`Drop probability, ${clock.short(row.bucket)}`, share(row.drop_probability), "no open incident"),
  ];
}
