// Keeps the page up to date, and chooses between the dashboard, the empty page and the token form.

import { showAd } from "./ad.js";
import { hasToken, keepToken, newestOnly } from "./api.js";
import { clockOf } from "./clock.js";
import { $, tell } from "./dom.js";
import { fleetTable } from "./fleet.js";
import { incidentList } from "./incidents.js";
import { selectQuietly, selected } from "./selection.js";

const { figure, patch } = Dom;
const { count } = Format;
const REFRESH_MS = { demo: 500, workers: 3000, nothing: 2000 };

const get = newestOnly();
const lists = [incidentList("open", 6, refresh), incidentList("ended", 5, refresh), fleetTable(10, refresh)];
let source = "nothing";
let timer;

async function refresh() {
  clearTimeout(timer);
  try {
    const summary = await get("fleet");
    if (!summary) return;
    await show(summary);
    setStatus("Live", "live");
  } catch (error) {
    if (error.status === 401) return askForToken();
    setStatus("Not live", "down", `${error.message} This page keeps trying.`);
  }
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(refresh, REFRESH_MS[source]);
}

async function show(summary) {
  source = summary.source;
  $("#no-worker").hidden = source !== "nothing";
  tell($("#about"), source === "nothing" ? "" : describe(summary));
  if (!summary.ads) return showOnly("empty");
  patch($("#totals"), [
    figure("Ads", count(summary.ads)),
    figure("Silent", count(summary.ads - summary.active)),
    figure("Open incidents", count(summary.open_incidents), "", summary.open_incidents ? "bad" : ""),
    figure("Clicks lost in drops", count(summary.clicks_lost)),
  ]);
  const clock = clockOf(summary);
  const [open, , ads] = await Promise.all(lists.map((list) => list(clock)));
  showOnly("dashboard");
  const first = open?.[0] ?? ads?.[0];
  if (!selected() && first) {
    selectQuietly(first.ad_id);
    return show(summary); // So that the lists mark it.
  }
  if (selected()) await showAd(selected(), clock);
}

function describe({ interval, timezone, engine }) {
  const parts = [interval === "day" ? "Daily" : "Hourly", timezone, `${engine} engine`];
  return (source === "demo" ? ["Simulated fleet", ...parts] : parts).join(" · ");
}

function showOnly(id) {
  for (const each of ["dashboard", "empty", "login"]) $(`#${each}`).hidden = each !== id;
}

function setStatus(text, kind, problem = "") {
  tell($("#status"), text);
  $("#status").className = `status ${kind}`;
  tell($("#problem"), problem);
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
addEventListener("hashchange", () => {
  $("#ad").scrollIntoView({ block: "nearest" });
  refresh();
});
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
