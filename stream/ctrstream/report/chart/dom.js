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

  return {
    html: (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children),
    svg: (tag, attributes = {}, ...children) =>
      fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children),
  };
})();
