// The states of an element. Each is given only when it is true.

import { checkOf } from "./names.js";
import { fitsSelector } from "./tree.js";

function says(element, attribute) {
  return element.getAttribute(attribute)?.toLowerCase() === "true";
}

function isExpanded(element) {
  if (element.localName === "summary") return element.parentElement?.open === true;
  if (element.localName === "select") return fitsSelector(element, ":open");
  return says(element, "aria-expanded") || element.popoverTargetElement?.matches(":popover-open");
}

function isInvalid(element) {
  const claim = element.getAttribute("aria-invalid");
  if (claim) return claim.toLowerCase() !== "false";
  // A required field is not at fault until someone has left it empty.
  if (!element.willValidate || element.validity.valid) return false;
  return !element.validity.valueMissing || fitsSelector(element, ":user-invalid");
}

/** `inDisabled` says that an ancestor has aria-disabled. */
export function statesOf(element, role, inDisabled) {
  const states = {
    focused: fitsSelector(element, ":focus"),
    disabled: inDisabled || says(element, "aria-disabled") || fitsSelector(element, ":disabled"),
    checked: checkOf(element, role) === "checked",
    selected: element.localName === "option" ? element.selected : says(element, "aria-selected"),
    expanded: isExpanded(element),
    pressed: says(element, "aria-pressed"),
    required: element.required === true || says(element, "aria-required"),
    readonly: element.readOnly === true || says(element, "aria-readonly"),
    invalid: isInvalid(element),
  };
  return Object.fromEntries(Object.entries(states).filter(([, state]) => state));
}
