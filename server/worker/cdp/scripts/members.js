// A form's fields hide its members of the same name, and a field may well be named "children",
// "labels" or "parentNode". An element that may be a form is read through these functions.

const PAST_FIELDS = {
  has: (_, name) => name in HTMLFormElement.prototype,
  get(form, name) {
    const member = Reflect.get(HTMLFormElement.prototype, name, form);
    return typeof member === "function" ? member.bind(form) : member;
  },
};

/** What is returned serves only to read members and call methods. It is not a node. */
export function membersOf(node) {
  return node instanceof HTMLFormElement ? new Proxy(node, PAST_FIELDS) : node;
}

export function tagOf(node) {
  return membersOf(node).localName;
}

export function attributeOf(element, name) {
  return membersOf(element).getAttribute(name);
}

export function hasAttribute(element, name) {
  return membersOf(element).hasAttribute(name);
}

export function fitsSelector(element, selector) {
  return membersOf(element).matches(selector);
}

export function closestOf(element, selector) {
  return membersOf(element)?.closest(selector);
}

export function encloses(element, node) {
  return membersOf(element)?.contains(node) === true;
}
