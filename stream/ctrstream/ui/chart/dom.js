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

  /** Gives `parent` these children by changing those it has, so that a refresh loses no focus, selection or click. */
  function patch(parent, children) {
    const wanted = children.filter(Boolean), had = [...parent.childNodes];
    wanted.forEach((fresh, index) => {
      const old = had[index];
      if (!old) parent.append(fresh);
      else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
      else if (!old.isEqualNode(fresh)) update(old, fresh);
    });
    for (const extra of had.slice(wanted.length)) extra.remove();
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

  return { html, svg, figure, patch };
})();
