// What the pages' own words mean. Needs dom.js.
const Terms = (() => {
  const MEANINGS = {
    "Observed": "is clicks over impressions.",
    "Filtered": "is the underlying CTR as it was known at the time.",
    "Smoothed": "is the same in hindsight, with the buckets that followed.",
    "New normal": "ends an incident whose change has lasted: the new level is now the one expected.",
  };
  const meaning = (name) => Object.entries(MEANINGS).find(([term]) => name.startsWith(term))?.join(" ");
  const explained = (...terms) => terms.flatMap((term) => [Dom.html("b", {}, term), ` ${MEANINGS[term]} `]);
  return { meaning, explained };
})();
