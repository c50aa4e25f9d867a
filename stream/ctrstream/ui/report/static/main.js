// Starts the page. The address's fragment names the chosen ad or group, so that a link or the back button finds it.
addEventListener("DOMContentLoaded", () => {
  const notify = (texts) => byId("notices").replaceChildren(...texts.filter(Boolean).map((text) => Dom.html("p", { class: "notice" }, text)));
  const fail = (error) => notify([`The report could not be shown (${error.message}). The file may be incomplete: copy or download it again. It also needs a browser from mid-2024 or later.`]);

  /** Returns what must be said about the whole file. */
  function showFleet(fleet) {
    const { ads, interval } = fleet, total = (key) => ads.reduce((sum, ad) => sum + ad[key], 0);
    const { name } = fleet.calendars[0];
    document.title = `CTR report: ${fleet.title}`;
    byId("title").textContent = fleet.title;
    byId("scope").textContent = `${name(fleet.first)} to ${name(fleet.last)} · by ${interval} · ${fleet.engine} engine`;
    showFigures("totals", [
      ["Ads", Format.count(ads.length)],
      ["Impressions", Format.compact(total("impressions"))],
      ["Clicks", Format.compact(total("clicks"))],
      ["CTR", Format.percent(total("clicks") / total("impressions"))],
      ["Open incidents", `${Format.count(total("open"))} of ${Format.count(total("incidents"))}`],
      ["In 95% band", Format.share(1 - total("unexpected") / total("judged"))],
    ]);
    return [
      fleet.unusable && `${Format.counted(fleet.unusable, "row")} of the file could not be used. The command's output says why.`,
      fleet.collapsed && `The particle cloud collapsed in ${Format.count(fleet.collapsed)} of ${Format.counted(total("rows"), "row")}, whose bands are too narrow. Use more particles, fitted sigmas, or the default engine.`,
    ];
  }

  async function start() {
    const fleet = await Data.fleet();
    const notices = showFleet(fleet);
    document.querySelector("main").hidden = false;
    let toChart = false;
    const table = fleetTable(fleet, (ad, wantsChart) => {
      toChart = wantsChart;
      if (location.hash === Route.link(ad.subject)) follow();
      else location.hash = Route.link(ad.subject);
    });
    const show = adPanel(fleet, table.find);
    const follow = () => {
      const asked = Route.current(), among = asked.ad ? fleet.ads : fleet.groups;
      const ad = !location.hash && fleet.ads.length === 1 ? fleet.ads[0] : among.find((each) => Route.same(each.subject, asked));
      Memory.set();
      notify([...notices, !ad && `This report has no ${asked.ad ? "ad" : "group"} called “${Route.name(asked)}”. Choose one from the table.`]);
      byId("ad").hidden = !ad;
      table.mark(ad);
      if (ad) show(ad, toChart).catch(fail);
      toChart = false;
    };
    addEventListener("hashchange", follow);
    follow();
  }

  byId("theme").onclick = () => {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    Memory.set({ theme: (dataset.theme = dark ? "light" : "dark") });
  };
  if (Memory.kept.theme) document.documentElement.dataset.theme = Memory.kept.theme;
  start().catch(fail);
});
