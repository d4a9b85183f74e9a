// Functions that build elements. Strings become text nodes, so nothing from a run is ever parsed as markup.

const byId = id => document.getElementById(id);

function element(tag, classes, ...children) {
  const node = document.createElement(tag);
  node.className = classes;
  node.append(...children.filter(Boolean));
  return node;
}

function fill(id, children) {
  byId(id).replaceChildren(...children.filter(Boolean));
}

function styled(node, style) {
  Object.assign(node.style, style);
  return node;
}

function button(classes, text, onclick) {
  return Object.assign(element('button', classes, text), {onclick});
}

