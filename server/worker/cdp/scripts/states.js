// The states of an element. Each is given only when it is true.

import { attributeOf, fitsSelector, membersOf, tagOf } from "./members.js";
import { checkOf } from "./names.js";

function says(element, attribute) {
  return attributeOf(element, attribute)?.toLowerCase() === "true";
}

function isExpanded(element) {
  if (tagOf(element) === "summary") return element.parentElement?.open === true;
  if (tagOf(element) === "select") return fitsSelector(element, ":open");
  const popover = membersOf(element).popoverTargetElement;
  return says(element, "aria-expanded") || (popover && fitsSelector(popover, ":popover-open"));
}

function isInvalid(element) {
  const claim = attributeOf(element, "aria-invalid");
  if (claim) return claim.toLowerCase() !== "false";
  // A required field is not at fault until someone has left it empty.
  if (!membersOf(element).willValidate || element.validity.valid) return false;
  return !element.validity.valueMissing || fitsSelector(element, ":user-invalid");
}

/** `inDisabled` says that an ancestor has aria-disabled. */
export function statesOf(element, role, inDisabled) {
  const states = {
    focused: fitsSelector(element, ":focus"),
    disabled: inDisabled || says(element, "aria-disabled") || fitsSelector(element, ":disabled"),
    checked: checkOf(element, role) === "checked",
    selected: tagOf(element) === "option" ? element.selected : says(element, "aria-selected"),
    expanded: isExpanded(element),
    pressed: says(element, "aria-pressed"),
    required: element.required === true || says(element, "aria-required"),
    readonly: element.readOnly === true || says(element, "aria-readonly"),
    invalid: isInvalid(element),
  };
  return Object.fromEntries(Object.entries(states).filter(([, state]) => state));
}
