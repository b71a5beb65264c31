// Builds elements and brings the page in line with them. Strings only ever
// become text nodes or attribute values, so no name can become markup.

const svgTags = new Set(['svg', 'g', 'path', 'rect', 'circle', 'line']);
const handlers = ['onclick', 'oninput', 'onsubmit', 'onpointermove', 'onpointerleave'];

/** h('a.name', {href}, 'text') makes an element. Attributes are optional; false and null are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.');
  const element = svgTags.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (handlers.includes(name)) element[name] = value;
    else if (present(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(present));
  return element;
}

const present = (value) => value != null && value !== false;

/** Gives parent these children, reusing the elements it has so that focus, selection and animations last. */
export function patch(parent, ...children) {
  const focused = document.activeElement;
  const region = focused.closest('[tabindex="-1"]');
  patchChildren(parent, children.flat().filter(present));
  // Moving an element blurs it, and removing it would send a keyboard back to the top.
  if (document.activeElement !== focused) (focused.isConnected ? focused : region)?.focus({ preventScroll: true });
}

const identity = (node) => `${node.nodeName} ${node.classList?.[0]} ${node.dataset?.key}`;

function patchChildren(parent, wanted) {
  const existing = [...parent.childNodes];
  const spare = Map.groupBy(existing, identity);
  const next = wanted.map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? update(old, fresh) : fresh;
  });
  for (const node of [...spare.values()].flat()) node.remove();

  // Rows do not change places under a pointer that may be about to click one.
  if (parent.matches('.steady:hover') && matchMedia('(hover)').matches) {
    const place = (node) => (node.isConnected ? existing.indexOf(node) : existing.length);
    next.sort((a, b) => place(a) - place(b));
  }
  next.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

function update(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of handlers) old[name] = fresh[name];
  if (fresh.hasAttribute('value') && old !== document.activeElement) old.value = fresh.value;
  patchChildren(old, [...fresh.childNodes]);
  return old;
}
