// Building elements, and bringing the page into line with them. Strings only become text nodes.

// These and event handlers are set as properties, and the rest as attributes.
//   key      tells an element from its siblings, so that it is never reused for another thing
//   mounted  is called once the element is on the page
//   widget   is called after every drawing, and looks after the element's children itself
const PROPERTIES = ["key", "value", "checked", "mounted", "widget"];

let afterwards = [];

// h("a.item", { href }, "text", child). Children that are null, false, 0 or "" are left out.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), { selector, properties: {} });
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    // A handler that returned false would cancel its event.
    if (name.startsWith("on")) element.properties[name] = (event) => void value(event);
    else if (PROPERTIES.includes(name)) element.properties[name] = value;
    else if (value || value === 0) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  Object.assign(element, element.properties);
  if (element.mounted || element.widget) afterwards.push(element);
  return element;
}

// What is already on the page stays where it can, and so keeps its focus, scrolling and selection.
export function show(parent, ...children) {
  patch(parent, h("div", children));
  const waiting = afterwards.filter((element) => element.isConnected).reverse();
  afterwards = [];
  for (const element of waiting) (element.widget ?? element.mounted)(element);
}

const identity = (node) => `${node.selector} ${node.key}`;

function patch(parent, wanted) {
  const spare = Map.groupBy([...parent.childNodes].reverse(), identity);
  const next = [...wanted.childNodes].map((node) => {
    const old = spare.get(identity(node))?.pop();
    return old ? update(old, node) : node;
  });
  for (const nodes of spare.values()) for (const node of nodes) node.remove();
  let place = parent.firstChild;
  for (const node of next) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
}

function update(old, node) {
  if (node instanceof Text) {
    if (old.data !== node.data) old.data = node.data;
    return old;
  }
  // The browser owns `open`.
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (node.widget) afterwards.push(old);
  else patch(old, node);
  for (const name of Object.keys({ ...old.properties, ...node.properties })) {
    if (old[name] !== node.properties[name]) old[name] = node.properties[name];
  }
  old.properties = node.properties;
  return old;
}
