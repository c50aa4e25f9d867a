// Starts the page. The address's fragment names the chosen ad, so that a link or the back button finds it.
(() => {
  const notify = (texts) => byId("notices").replaceChildren(...texts.filter(Boolean).map((text) => Dom.html("p", { class: "notice" }, text)));
  const fail = (error) => notify([`The report could not be shown (${error.message}). It needs the whole file, and a browser from mid-2024 or later.`]);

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
    notify([
      fleet.unusable && `${Format.counted(fleet.unusable, "row")} of the file could not be used. The command's output says why.`,
      fleet.collapsed && `The particle cloud collapsed in ${Format.count(fleet.collapsed)} of ${Format.counted(total("rows"), "row")}, whose bands are too narrow. Use more particles, fitted sigmas, or the default engine.`,
    ]);
  }

  async function start() {
    const fleet = await Data.fleet();
    showFleet(fleet);
    document.querySelector("main").hidden = false;
    const show = adPanel(fleet), table = fleetTable(fleet, (ad) => (location.hash = new URLSearchParams({ ad: ad.ad_id })));
    const follow = () => {
      const id = new URLSearchParams(location.hash.slice(1)).get("ad");
      const ad = fleet.ads.find((each) => each.ad_id === id) ?? table.first;
      table.mark(ad);
      show(ad).catch(fail);
    };
    addEventListener("hashchange", follow);
    follow();
  }

  byId("theme").onclick = () => {
    const { dataset } = document.documentElement;
    const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    dataset.theme = dark ? "light" : "dark";
  };
  start().catch(fail);
})();
