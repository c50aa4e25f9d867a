// An incident in full: what happened, how it ended, and for a group its cause and contributors. Needs incidents.js and route.js.
const Stories = (() => {
  const { html } = Dom, { count, percent, share } = Format, { change, signed, isVolume } = Incidents;
  const ENDINGS = {
    open: (when) => `Still open on ${when}.`,
    recovered: (when) => `Recovered on ${when}.`,
    new_normal: (when) => `Became the new normal on ${when}: the change lasted, so this level is now the one expected.`,
    silent: (when) => `Ended on ${when}, when its events had stopped.`,
    withdrawn: () => "Withdrawn: later events showed that it had not happened.",
  };
  const CAUSES = { rate: "The ads' own CTRs moved", mix: "Impressions moved between ads whose own CTRs held" };

  function bars(title, rows) {
    const most = Math.max(1, ...rows.map(([, part]) => part));
    const bar = (part, colour) => Dom.svg("svg", { class: "share", "data-colour": colour, "aria-hidden": "true" }, Dom.svg("rect", { width: `${(100 * part) / most}%`, height: "100%", rx: 2 }));
    return html("figure", {}, html("figcaption", {}, title), rows.map(([name, part, colour]) => html("p", {}, html("span", {}, name), bar(part, colour), html("b", {}, share(part)))));
  }

  function why({ cause, rate_share: rate, contributors, within }) {
    return (cause || contributors.length > 0) && html("div", { class: "why" },
      cause && bars(`Cause: ${CAUSES[cause]}`, [["Rate (own CTRs)", rate, "red"], ["Mix (traffic)", 1 - rate, "purple"]]),
      contributors.length > 0 && bars(`Share of the change, by ad${contributors[0].share > 1 ? " (others moved against it)" : ""}`, contributors.map((each) => [Route.anchor({ ad: each.ad_id }), each.share, "blue"])),
      within.length > 0 && html("p", { class: "within" }, "Mostly within ", within.flatMap((group) => [Route.anchor({ group }), " "])),
    );
  }

  /** `when` words a bucket, and `extra` may add to an incident's heading. The chosen one comes first, then open ones. */
  function list(incidents, when, extra) {
    const isChosen = (each) => each.incident_id === Route.current().incident, isOpen = (each) => each.status === "open";
    const inOrder = incidents.toSorted((a, b) => isChosen(b) - isChosen(a) || isOpen(b) - isOpen(a) || new Date(b.onset) - new Date(a.onset));
    return inOrder.map((each) => html("li", { "data-key": each.incident_id, "aria-current": isChosen(each) && "true" },
      html("h4", {}, `${Incidents.title(each)} from ${when(each.onset)}`, Incidents.tag(each, Incidents.STATUS[each.status]), extra(each)),
      html("p", {},
        isVolume(each) ? `Impressions ${change(each)} against the usual` : `CTR ${percent(each.ctr_now)} instead of ${percent(each.ctr_before)}: ${change(each)}`,
        ` (${signed(each.drop_high)} to ${signed(each.drop_low)}), `,
        html("b", {}, `${count(Math.abs(each.clicks_lost))} ${Incidents.clicksWord(each)}`),
        `. Noticed on ${when(each.opened)}. ${ENDINGS[each.status](when(each.bucket))}`,
      ),
      why(each),
    ));
  }

  return { list };
})();
