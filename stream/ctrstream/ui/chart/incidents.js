// How an incident is named and drawn. Needs format.js and terms.js.
const Incidents = (() => {
  const STATUS = { open: "Open", recovered: "Recovered", new_normal: "New normal", silent: "Fell silent", withdrawn: "Withdrawn" };
  const isSpike = (incident) => incident.signal === "spike";
  const signed = (drop) => `${drop < 0 ? "+" : "−"}${Format.share(Math.abs(drop))}`;
  const change = (incident) => signed(incident.drop);
  const isVolume = (incident) => incident.signal === "volume";
  const clicksWord = (incident) => (isSpike(incident) ? "extra clicks" : "clicks lost");
  const SIGNALS = { spike: "Spike", volume: "Impressions fell" }, DROPS = { gradual: "Gradual decline", sudden: "Sudden drop" };
  const title = ({ signal, kind, cause }) => (cause === "mix" ? "Change of mix" : SIGNALS[signal] ?? DROPS[kind]);
  const colour = ({ status, signal, cause }) => (status !== "open" ? "grey" : cause === "mix" ? "purple" : { drop: "red", spike: "green", volume: "orange" }[signal]);
  const tag = (incident, text) => Dom.html("span", { class: `tag ${incident.status}`, "data-colour": incident.status === "open" && colour(incident), title: Terms.meaning(text) }, text);
  const brief = (incident) => change(incident) + (isVolume(incident) ? " impressions" : incident.cause === "mix" ? " mix" : "");

  /** Shading from each onset, in colour while open. If `labelled`, also the change and a line where the incident opened. */
  function layer(incidents, step, { name, labelled = true }) {
    const time = (moment) => new Date(moment).getTime();
    const episodes = incidents.filter(({ status }) => status !== "withdrawn").map((incident) => ({
      from: time(incident.onset) - step / 2,
      to: time(incident.bucket) + step / 2,
      rule: time(incident.opened),
      colour: colour(incident),
      label: `${brief(incident)} ${STATUS[incident.status].toLowerCase()}`,
    }));
    return { type: "episodes", name, colour: episodes.at(-1)?.colour ?? "grey", labelled, episodes };
  }

  return { STATUS, isSpike, isVolume, signed, change, brief, tag, clicksWord, title, layer };
})();
