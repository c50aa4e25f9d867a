// How an incident is named and drawn. Needs format.js.
const Incidents = (() => {
  const STATUS = { open: "Open", recovered: "Recovered", new_normal: "New normal", silent: "Fell silent", withdrawn: "Withdrawn" };
  const isSpike = (incident) => incident.signal === "spike";
  const signed = (drop) => `${drop < 0 ? "+" : "−"}${Format.share(Math.abs(drop))}`;
  const change = (incident) => signed(incident.drop);
  const clicksWord = (incident) => (isSpike(incident) ? "extra clicks" : "clicks lost");
  const title = (incident) => (isSpike(incident) ? "Spike" : incident.kind === "gradual" ? "Gradual decline" : "Sudden drop");

  /** Shading from each onset, red while open. If `labelled`, also the change and a line where the incident opened. */
  function layer(incidents, step, { name, labelled = true }) {
    const time = (moment) => new Date(moment).getTime();
    const episodes = incidents.map((incident) => ({
      from: time(incident.onset) - step / 2,
      to: time(incident.bucket) + step / 2,
      rule: time(incident.opened),
      colour: incident.status === "open" ? "red" : "grey",
      label: `${change(incident)} ${STATUS[incident.status].toLowerCase()}`,
    }));
    const allEnded = episodes.length > 0 && episodes.every(({ colour }) => colour === "grey");
    return { type: "episodes", name, colour: allEnded ? "grey" : "red", labelled, episodes };
  }

  return { STATUS, isSpike, signed, change, clicksWord, title, layer };
})();
