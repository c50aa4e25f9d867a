// What is shown: {ad} or {group}, and perhaps one of its incidents. It lives in the address, so that it can be linked to.
const Route = (() => {
  const FLEET = { group: "all" };
  const link = (subject) => `#${new URLSearchParams(subject)}`;

  function current() {
    const { ad, group, incident } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
    return { ...(ad ? { ad } : group ? { group } : FLEET), ...(incident && { incident }) };
  }

  const same = (one, other) => one?.ad === other?.ad && one?.group === other?.group;
  const name = ({ ad, group }) => ad ?? (group === "all" ? "Whole fleet" : group.replace("=", ": "));
  const of = ({ ad_id: ad, group }) => (group ? { group } : { ad });
  const anchor = (subject) => Dom.html("a", { href: link(subject) }, Dom.verbatim(name(subject)));

  /** The way up from a subject: the fleet, then an ad's labels. Those for which `isGroup` holds are links. */
  function trail(subject, labels, isGroup) {
    const label = (group) => (isGroup(group) ? anchor({ group }) : Dom.verbatim(name({ group })));
    const steps = same(subject, FLEET) ? [] : [anchor(FLEET), ...(subject.ad ? labels.map(label) : [])];
    return steps.map((step) => Dom.html("li", {}, step));
  }

  return { FLEET, link, current, same, name, of, anchor, trail };
})();
