// Finding ads by what is typed, and what a tab remembers through a reload.
const Search = (() => {
  const fold = (text) => text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase().trim();
  const folded = new WeakMap();

  function textsOf(ad) {
    if (!folded.has(ad)) folded.set(ad, { name: fold(ad.name), labels: ad.labels.map(fold) });
    return folded.get(ad);
  }

  /** Each word must be in the name or a label. `team=red` must be a whole label, and may then hold spaces. */
  function matcher(typed) {
    const whole = fold(typed), words = whole.split(/\s+/);
    return (ad) => {
      if (!whole) return true;
      const { name, labels } = textsOf(ad);
      const has = (word) => name.includes(word) || labels.some((label) => (word.includes("=") ? label === word : label.includes(word)));
      return labels.includes(whole) || words.every(has);
    };
  }

  return { matcher };
})();

const Memory = {
  kept: { ...history.state },
  /** Following a link starts a new entry of the history, which is then given what the last had. */
  set(values = {}) {
    history.replaceState(Object.assign(Memory.kept, values), "");
  },
};
