// Keeps the page up to date, and chooses between the dashboard, the empty page and the token form.

import { hasToken, keepToken, newestOnly } from "./api.js";
import { clockOf } from "./clock.js";
import { $, tell } from "./dom.js";
import { fleetTables } from "./fleet.js";
import { incidentList } from "./incidents.js";
import { delayFigure, setStatus, showLiveness } from "./status.js";
import { giveUpOnSubject, showSubject, turnToSubject } from "./subject.js";

const { figure, html, patch } = Dom;
const { compact, count } = Format;
const REFRESH_MS = { demo: 500, workers: 3000, nothing: 2000 };
const SLOW_MS = 4000;

const get = newestOnly();
const lists = [incidentList("open", 6, refresh), incidentList("ended", 5, refresh), fleetTables(refresh)];
let source = "nothing";
let timer, watchdog;

async function refresh() {
  clearTimeout(timer);
  watchdog ??= setInterval(() => notLive("The server is slow to answer."), SLOW_MS);
  try {
    const summary = await get("fleet");
    if (!summary) return;
    await show(summary);
    showLiveness(summary);
  } catch (error) {
    if (error.status === 401) askForToken();
    else notLive(error.message);
  }
  watchdog = clearInterval(watchdog);
  clearTimeout(timer);
  if (!document.hidden && $("#login").hidden) timer = setTimeout(refresh, REFRESH_MS[source]);
}

function notLive(why) {
  setStatus("Not live", "down", `${why} This page keeps trying.`);
  giveUpOnSubject();
}

async function show(summary) {
  source = summary.source;
  $("#no-worker").hidden = source !== "nothing";
  tell($("#about"), source === "nothing" ? "" : describe(summary));
  if (!summary.ads) return showOnly("empty");
  const silent = summary.ads - summary.active, incidents = summary.open_incidents + summary.open_group_incidents;
  patch($("#totals"), [
    figure("Ads", count(summary.ads), silent ? html("button", { id: "to-silent" }, `${count(silent)} silent`) : "none silent"),
    delayFigure(summary.clicks),
    figure("Open incidents", count(incidents), `${count(summary.open_group_incidents)} of groups`, incidents ? "bad" : ""),
    figure("Clicks lost", compact(summary.clicks_lost), "in ads' open drops"),
  ]);
  const clock = clockOf(summary);
  await Promise.all(lists.map((list) => list(clock, summary)));
  showOnly("dashboard");
  await showSubject(clock, summary.group_by);
}

function describe({ interval, timezone, engine }) {
  const parts = [interval === "day" ? "Daily" : "Hourly", timezone, `${engine} engine`];
  return (source === "demo" ? ["Simulated fleet", ...parts] : parts).join(" · ");
}

function showOnly(id) {
  for (const each of ["dashboard", "empty", "login"]) $(`#${each}`).hidden = each !== id;
}

function askForToken() {
  setStatus("Locked", "");
  showOnly("login");
  $("#refused").hidden = !hasToken();
  $("#token").focus();
}

$("#login").addEventListener("submit", (event) => {
  event.preventDefault();
  keepToken($("#token").value.trim());
  event.target.reset();
  $("#login").hidden = true;
  refresh();
});
$("#ended .terms").append(...Terms.explained("New normal"));

function follow() {
  turnToSubject();
  refresh();
}

addEventListener("hashchange", follow);
$("#dashboard").addEventListener("click", ({ target }) => {
  if (target.closest("a")?.hash === location.hash) follow(); // The address does not change.
  if (target.id !== "to-silent") return;
  $("#only-silent").checked = true;
  $("#search").value = "";
  history.pushState(null, "", Route.link(Route.FLEET));
  $("#fleet").focus();
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
