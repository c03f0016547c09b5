// The part of a new session's form that says which volumes it gets, and where.

import { h } from "../lib/dom.js";
import { button, checkbox, field, select, tool } from "./controls.js";

/** @import { Volume } from "../../types/api.js" */

const MAX_VOLUMES = 8;

/** @param {Volume} volume */
export const writerOf = ({ sessions }) => sessions.find(({ read_only }) => !read_only);

/**
 * @param {Volume[]} volumes
 * @param {Volume} first
 * @param {() => void} remove
 */
function row(volumes, first, remove) {
  const name = select(volumes.map((each) => [each.name, each.name]));
  const folder = h("input", { required: true, autocomplete: "off", autocapitalize: "none" });
  const readOnly = checkbox("Read-only");
  const busy = h("small", { class: "hint" });
  let suggested = "";

  function follow() {
    const isWritten = volumes.some((each) => each.name === name.value && writerOf(each));
    if (folder.value === suggested) folder.value = suggested = `/data/${name.value}`;
    readOnly.input.checked = isWritten;
    busy.textContent = isWritten ? "Another session writes it." : "";
  }

  name.value = first.name;
  name.onchange = follow;
  follow();
  return {
    name,
    element: h(
      "div",
      { class: "stack", role: "group", "aria-label": "Attached volume" },
      h("div", { class: "columns" }, field("Volume", name), field("Folder", folder)),
      h(
        "div",
        { class: "row spread" },
        h("div", { class: "row" }, readOnly.element, busy),
        tool("Remove", "trash", remove),
      ),
    ),
    value: () => ({
      name: name.value,
      path: folder.value.trim(),
      read_only: readOnly.input.checked,
    }),
  };
}

/**
 * @param {Volume[]} volumes
 * @param {string | undefined} chosen
 * @param {() => void} onChange
 */
export function volumePicker(volumes, chosen, onChange) {
  /** @type {Set<ReturnType<typeof row>>} */
  const rows = new Set();
  const more = button(
    "Add a volume",
    () => {
      add(unused()[0]).name.focus();
      onChange();
    },
    { icon: "plus" },
  );
  const about = h("p", { class: "hint" }, "The folder /home/user makes it the home.");
  const element = h("div", { class: "stack" }, about, h("div", { class: "row" }, more));

  function unused() {
    const used = [...rows].map(({ name }) => name.value);
    return volumes.filter(({ name }) => !used.includes(name));
  }

  function render() {
    about.hidden = rows.size === 0;
    more.hidden = rows.size >= Math.min(MAX_VOLUMES, volumes.length);
  }

  /** @param {Volume} volume */
  function add(volume) {
    const added = row(volumes, volume, () => {
      rows.delete(added);
      added.element.remove();
      render();
      onChange();
      more.focus();
    });
    rows.add(added);
    about.before(added.element);
    render();
    return added;
  }

  volumes.filter(({ name }) => name === chosen).forEach(add);
  render();
  element.addEventListener("change", onChange);
  element.hidden = volumes.length === 0;
  return { element, value: () => (rows.size ? [...rows].map(({ value }) => value()) : undefined) };
}
