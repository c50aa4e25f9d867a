// Elements from plain values. Strings only ever become text nodes, so nothing is read as markup.
const Dom = (() => {
  const present = (value) => value !== null && value !== undefined && value !== false;

  function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
      if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
      else if (present(value)) element.setAttribute(name, value);
    }
    element.append(...children.flat().filter(present));
    return element;
  }

  const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
  const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

  /** An entry of a <dl>. */
  const figure = (name, value, note, kind) =>
    html("div", { class: kind }, html("dt", {}, name), html("dd", {}, value, note && html("small", {}, note)));

  /** Users' text, kept from reordering what stands around it. */
  const verbatim = (text) => html("bdi", { title: text }, text);

  /**
   * Gives `parent` these children by changing those it has, so that a refresh loses no focus, selection or click.
   * One with a data-key only ever stands for that key.
   */
  function patch(parent, children) {
    const keyOf = (node) => node.dataset?.key, wanted = children.flat().filter(Boolean), had = Map.groupBy(parent.childNodes, keyOf);
    const nodes = wanted.map((fresh) => {
      const old = had.get(keyOf(fresh))?.shift();
      if (old?.nodeName !== fresh.nodeName) return fresh;
      if (!old.isEqualNode(fresh)) update(old, fresh);
      return old;
    });
    const kept = new Set(nodes), focused = parent.contains(document.activeElement) && document.activeElement;
    for (const old of [...parent.childNodes]) if (!kept.has(old)) old.remove();
    nodes.forEach((node, index) => node === parent.childNodes[index] || parent.insertBefore(node, parent.childNodes[index] ?? null));
    if (focused && focused !== document.activeElement) (focused.isConnected ? focused : parent.closest("[tabindex]"))?.focus({ preventScroll: true });
  }

  function update(old, fresh) {
    if (old instanceof Text) {
      old.data = fresh.data;
      return;
    }
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
    patch(old, [...fresh.childNodes]);
  }

  return { html, svg, figure, verbatim, patch };
})();
