// "Try a URL": what the policy in the editor, saved or not, would do with a request.

import { fill, h } from "../../lib/dom.js";
import { visible } from "../../lib/format.js";
import { inFormTerms } from "../../lib/messages.js";
import { badge } from "../../parts/badges.js";
import { field } from "../../parts/controls.js";
import { hint, literalInput } from "./pieces.js";

/** @import { Report, Verdict } from "../../../types/admin.js" */

/** @type {Record<string, [text: string, tone: string]>} */
const OUTCOMES = { allow: ["Allowed", "good"], ask: ["Asks", "warn"], deny: ["Denied", "bad"] };

/** @param {Verdict} verdict */
function verdictLine({ action, explanation, inspected }) {
  const [text, tone] = OUTCOMES[action];
  const why = `${inFormTerms(explanation)}${inspected ? " Its requests are inspected." : ""}`;
  return h("p", { class: "verdict" }, badge(text, { tone }), h("span", {}, visible(why)));
}

/** @param {() => void} onChange */
export function policyTrial(onChange) {
  const url = literalInput({ placeholder: "https://example.com/path", oninput: onChange });
  const method = literalInput({ placeholder: "GET", maxlength: 32, oninput: onChange });
  const result = h("div", { class: "stack", role: "status" });
  return {
    element: h(
      "section",
      { class: "card admin-panel", "aria-label": "Try a URL" },
      h("h2", {}, "Try a URL"),
      h("div", { class: "trial-fields" }, field("Method", method), field("URL", url)),
      result,
    ),

    requests() {
      const request = { url: url.value.trim(), method: method.value.trim() || undefined };
      return request.url ? [request] : [];
    },

    /** @param {Report | null} report null if the policy could not be checked */
    show(report) {
      if (!report || !url.value.trim()) fill(result);
      else if (!report.valid) fill(result, hint("Mend the policy's errors first."));
      else if (report.verdicts[0].rule) fill(result, ...report.verdicts.map(verdictLine));
      else fill(result, hint(visible(`This is not a request: ${report.verdicts[0].explanation}`)));
    },
  };
}
