// Building and updating elements. Strings only ever become text nodes, so no id or label is read as markup.

export const $ = (selector, root = document) => root.querySelector(selector);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Users' text, kept from reordering what stands around it. */
export const verbatim = (text) => html("bdi", { title: text }, text);

export const figure = (name, value, note = "", kind = "") =>
  html("div", { class: kind }, html("dt", {}, name), html("dd", {}, value, note && html("small", {}, note)));

/** Give `parent` these children by changing those it has, so that a refresh loses no focus, selection or click. */
export function patch(parent, children) {
  children.filter(Boolean).forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName) old.replaceWith(fresh);
    else if (!old.isEqualNode(fresh)) update(old, fresh);
  });
  for (const extra of [...parent.childNodes].slice(children.filter(Boolean).length)) extra.remove();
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

/** Show `text` in an element, or hide the element if there is none. */
export function tell(element, text) {
  element.hidden = !text;
  if (element.textContent !== (text ?? "")) element.textContent = text;
}
