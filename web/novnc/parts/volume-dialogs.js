// The forms that make a volume and change its quota.

import { path } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { field } from "./controls.js";
import { openDialog } from "./dialog.js";

/** @import { Volume } from "../../types/api.js" */
/** @import { Api } from "../lib/api.js" */

const GB = 1e9;

/** @param {number} size */
const inGigabytes = (size) => Number((size / GB).toPrecision(3));

/**
 * @param {Api} api
 * @param {number} [quota] the present one
 */
async function quotaField(api, quota) {
  const most = (await api.get("info")).limits.volume_bytes;
  const shown = quota === undefined ? "" : String(inGigabytes(quota));
  const input = h("input", {
    type: "number",
    min: 0,
    step: "any",
    placeholder: "The most",
    value: shown,
  });
  return {
    element: field(
      "Quota (GB)",
      input,
      `The most that it may hold, up to ${inGigabytes(most)} GB.`,
    ),
    /** @returns {number} */
    read() {
      // What is shown is rounded, which must not change a quota that nobody touched.
      if (quota !== undefined && input.value === shown) return quota;
      const typed = input.value === "" ? most : Math.round(input.valueAsNumber * GB);
      if (typed < 1 || inGigabytes(typed) > inGigabytes(most)) {
        throw new Error(`The quota must be more than 0, and at most ${inGigabytes(most)} GB.`);
      }
      return Math.min(typed, most);
    },
  };
}

/**
 * @param {Api} api
 * @param {() => Promise<void>} refresh
 */
export async function openNewVolume(api, refresh) {
  const name = h("input", {
    name: "name",
    required: true,
    autocomplete: "off",
    autocapitalize: "none",
  });
  const quota = await quotaField(api);
  openDialog({
    title: "New volume",
    body: [
      h("p", {}, "A folder that outlasts sessions. Choose it when you start one."),
      field("Name", name, "The small letters a to z, digits, - and _."),
      quota.element,
    ],
    submit: "Create volume",
    async action() {
      await api.post("volumes", {
        name: name.value.trim().toLowerCase(),
        quota_bytes: quota.read(),
      });
      await refresh();
    },
  });
}

/**
 * @param {Api} api
 * @param {Volume} volume
 * @param {() => Promise<void>} refresh
 */
export async function openVolumeQuota(api, volume, refresh) {
  const quota = await quotaField(api, volume.quota_bytes);
  openDialog({
    title: `The quota of ${volume.name}`,
    body: [h("p", {}, `It holds ${bytes(volume.bytes)}.`), quota.element],
    submit: "Save",
    async action() {
      const body = { quota_bytes: quota.read() };
      await api.request("PUT", path`volumes/${volume.name}`, { body });
      await refresh();
    },
  });
}
