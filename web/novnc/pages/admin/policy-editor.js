// The page of one policy: its form or its JSON, checked by the server as it changes.

import { hasCode } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { messageOf, plural } from "../../lib/format.js";
import { currentRoute, replaceRoute } from "../../lib/route.js";
import { coalesce, sleep } from "../../lib/timing.js";
import { button, field, toast } from "../../parts/controls.js";
import { confirmed } from "../../parts/dialog.js";
import { literalInput, loaded, notice } from "./pieces.js";
import { openApply, openConflict } from "./policy-dialogs.js";
import { fitsForm, PolicyForm, problemLine } from "./policy-form.js";
import { loadSource } from "./policy-sources.js";
import { policyTrial } from "./policy-trial.js";
import { NO_REVISION } from "./scope.js";
import { unsavedIn } from "./unsaved.js";

/** @import { Report } from "../../../types/admin.js" */
/** @import { Refresh } from "./pieces.js" */
/** @import { Source } from "./policy-sources.js" */
/** @import { AdminPage, Scope } from "./scope.js" */
/** @import { Draft } from "./unsaved.js" */

const TYPING_PAUSE_MS = 200;

/** @param {unknown} document */
const asText = (document) => JSON.stringify(document, null, 2);

/** @param {Report} report */
function summary({ valid, problems }) {
  if (problems.length === 0) return "No problems";
  return plural(problems.length, valid ? "warning" : "error");
}

class Editor {
  #scope;
  #signal;
  #reload;
  #stored;
  /** @type {Draft} */
  #draft;
  /** The link to this editor, under which its unsaved edits are kept. */
  #link;
  #isBuiltin;
  /** Counts the edits, so that the report on an earlier one is dropped. */
  #edits = 0;
  /** @type {PolicyForm | null} null while the JSON is on show */
  #form = null;
  #title = h("h1");
  #state = h("p", { role: "status" });
  #body = h("fieldset");
  #textProblems = h("div", { class: "stack" });
  #trial = policyTrial(() => this.#checkSoon());
  #name = literalInput({ maxlength: 63, placeholder: "Such as crm" });
  #nameField = field("Name", this.#name, "Small letters, digits and hyphens.");
  #switch = button("", () => this.#switchView());
  #discard = button("Discard changes", () => this.#discardChanges());

  /**
   * @param {Scope} scope
   * @param {{source: Source, link: string, stored: {secrets: string[], extensions: string[]}}} start
   * @param {Refresh} reload
   * @param {AbortSignal} signal
   */
  constructor(scope, { source, link, stored }, reload, signal) {
    const { name, revision, base, builtin, about } = source;
    const kept = unsavedIn(scope).get(link);
    this.#scope = scope;
    this.#signal = signal;
    this.#reload = reload;
    this.#stored = stored;
    this.#link = link;
    this.#isBuiltin = Boolean(builtin);
    this.#draft = kept ?? { name, revision, base, content: structuredClone(base) };
    this.#name.value = this.#draft.name;
    this.#name.oninput = () => {
      this.#draft.name = this.#name.value.trim();
      this.#changed();
    };
    this.#body.disabled = this.#isBuiltin;
    const copy = scope.link({ policy: true, copy: name });
    const actions = [
      this.#discard,
      this.#switch,
      button("Apply to a session", () => this.#apply()),
      builtin
        ? h("a", { class: "button primary", href: copy }, "Copy")
        : button("Save", () => this.#save(), { kind: "primary" }),
    ];
    this.elements = [
      h(
        "header",
        { class: "page-header editor-header" },
        h("div", { class: "page-title" }, this.#title, this.#state),
        h("div", { class: "row" }, ...actions),
      ),
      builtin && notice("This policy is built in. To change it, make a copy."),
      about && notice(about),
      this.#nameField,
      this.#body,
      this.#trial.element,
    ];
    this.#nameField.classList.add("policy-name");
    this.#showContent();
  }

  get isKept() {
    return unsavedIn(this.#scope).has(this.#link);
  }

  get #isNew() {
    return this.#draft.revision === NO_REVISION;
  }

  get #isChanged() {
    const { name, base, content } = this.#draft;
    const text = typeof content === "string" ? content : asText(content);
    return text !== asText(base) || (this.#isNew && name !== "");
  }

  #showContent() {
    const draft = this.#draft;
    if (typeof draft.content === "string") {
      const text = h("textarea", { class: "policy-json", spellcheck: "false", rows: 24 });
      text.value = draft.content;
      text.oninput = () => {
        draft.content = text.value;
        this.#changed();
      };
      this.#form = null;
      fill(this.#textProblems);
      fill(this.#body, h("div", { class: "stack" }, field("JSON", text), this.#textProblems));
    } else {
      this.#form = new PolicyForm(draft.content, this.#stored, () => this.#changed());
      fill(this.#body, this.#form.element);
    }
    this.#switch.textContent = this.#form ? "Show JSON" : "Show form";
    this.#changed();
  }

  #changed() {
    const isChanged = this.#isChanged;
    if (isChanged) unsavedIn(this.#scope).set(this.#link, this.#draft);
    else unsavedIn(this.#scope).delete(this.#link);
    this.#title.textContent = this.#isNew ? "New policy" : `Policy ${this.#draft.name}`;
    this.#nameField.hidden = !this.#isNew;
    this.#discard.hidden = !isChanged;
    this.#showState("Checking…");
    this.#checkSoon();
  }

  /** @param {string} problems */
  #showState(problems) {
    const saved = this.#isChanged || this.#isNew ? "Not saved" : "Saved";
    this.#state.textContent = `${this.#isBuiltin ? "Built in" : saved} · ${problems}`;
  }

  #checkSoon() {
    this.#edits++;
    this.#checkAfterPause();
  }

  #checkAfterPause = coalesce(async () => {
    await sleep(TYPING_PAUSE_MS, this.#signal);
    if (this.#signal.aborted) return;
    await this.#check().catch((error) => {
      this.#trial.show(null);
      this.#showState(`Not checked: ${messageOf(error)}`);
    });
  });

  async #check() {
    const edits = this.#edits;
    const report = await this.#scope.check(this.#draft.content, this.#trial.requests());
    if (edits !== this.#edits) return report;
    this.#showState(summary(report));
    this.#trial.show(report);
    if (this.#form) {
      this.#form.showProblems(report.problems);
    } else {
      const lines = report.problems.map((each) =>
        problemLine(each, [`Line ${each.line}`, each.field].filter(Boolean).join(", ")),
      );
      fill(this.#textProblems, ...lines);
    }
    return report;
  }

  /** The draft as it is now, as a document, with the checker's report on just that. */
  async #checked() {
    const { content } = this.#draft;
    const text = typeof content === "string" ? content : asText(content);
    const report = await this.#check();
    // The server also refuses a key that is there twice, of which JSON.parse() would drop one.
    const isJson = !report.problems.some(({ field }) => field === "");
    return { report, document: isJson ? JSON.parse(text.replace(/^\uFEFF/, "")) : null };
  }

  /** @param {string} verb */
  async #validDocument(verb) {
    const { report, document } = await this.#checked();
    if (report.valid) return document;
    this.#body.querySelector(".policy-note")?.scrollIntoView({ block: "center" });
    throw new Error(`Nothing was ${verb}: the policy has ${summary(report)}.`);
  }

  async #switchView() {
    const draft = this.#draft;
    const before = draft.content;
    if (typeof before === "string") {
      const { document } = await this.#checked();
      if (draft.content !== before) return;
      if (!fitsForm(document)) throw new Error("The form cannot show this JSON. Mend it first.");
      draft.content = document;
    } else {
      draft.content = asText(before);
    }
    this.#showContent();
  }

  async #apply() {
    const document = await this.#validDocument("applied");
    await openApply(this.#scope, this.#draft, this.#isChanged || this.#isNew ? document : null);
  }

  async #save() {
    if (!this.#draft.name) {
      this.#name.focus();
      throw new Error("Give the policy a name.");
    }
    try {
      await this.#store(this.#draft.revision);
    } catch (error) {
      if (this.#isNew || !hasCode(error, "conflict")) throw error;
      await openConflict(this.#scope, this.#draft, (revision) => this.#store(revision));
    }
  }

  /** @param {string} replaced the revision that this may replace */
  async #store(replaced) {
    const draft = this.#draft;
    // What was typed from here on would be neither in the stored policy nor in the new form.
    this.#body.disabled = this.#name.disabled = true;
    try {
      const document = await this.#validDocument("saved");
      const { policy, revision } = await this.#scope.storePolicy(draft.name, document, replaced);
      const content = this.#form ? structuredClone(policy) : asText(policy);
      Object.assign(draft, { base: policy, revision, content });
    } finally {
      this.#body.disabled = this.#name.disabled = false;
    }
    unsavedIn(this.#scope).delete(this.#link);
    toast(`Saved ${draft.name}, for sessions that start from now on`);
    if (this.#signal.aborted) return;
    this.#link = this.#scope.link({ policy: draft.name });
    replaceRoute(this.#link);
    this.#showContent();
  }

  async #discardChanges() {
    if (!(await confirmed("Discard your changes?", "They have not been saved.", "Discard"))) return;
    unsavedIn(this.#scope).delete(this.#link);
    await this.#reload();
  }
}

/** @type {AdminPage} */
export function policyPage(scope, _route, signal) {
  /** @type {Editor | undefined} */
  let editor;

  // Saving a new policy changes the route, so it is read anew.
  async function load() {
    const route = currentRoute();
    const [policy, copy, reached] = ["policy", "copy", "reached"].map((key) => route.get(key));
    const link = scope.link({ policy: policy || true, copy, reached });
    // Unsaved edits stay within reach even if their policy has since been deleted.
    const source = unsavedIn(scope).get(link) ?? loadSource(scope, route, signal);
    const [start, secrets, extensions] = await Promise.all([
      source,
      scope.list("secrets"),
      scope.list("extensions"),
    ]);
    const usable = secrets.filter(({ proxy }) => !proxy);
    const namesOf = (/** @type {{name: string}[]} */ list) => list.map(({ name }) => name).sort();
    return {
      source: start,
      link,
      stored: { secrets: namesOf(usable), extensions: namesOf(extensions) },
    };
  }

  signal.addEventListener("abort", () => {
    if (editor?.isKept)
      toast("Your edits are not saved. You can return to them under Policies.", "bad");
  });
  return loaded(load, (start, reload) => {
    if (!signal.aborted) editor = new Editor(scope, start, reload, signal);
    return editor?.elements ?? [];
  });
}
