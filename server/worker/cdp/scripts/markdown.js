// A frame's content as Markdown or as plain text.
//
// The worker masks secrets in the answer, and could not find one that had been escaped. So text
// that needs escaping is only marked here, and server/worker/cdp/excerpt.c escapes it afterwards.

import { FRAMES, answer, noteRoots } from "./answer.js";
import { headingLevel, urlOf } from "./items.js";
import { fitsSelector, membersOf, tagOf } from "./members.js";
import { checkOf, drawnText, nameOf, valueOf } from "./names.js";
import { roleOf } from "./roles.js";
import { limitText, wellFormed } from "./text.js";
import { parentOf } from "./tree.js";
import { Walk, isInline, isTransparent, isTuckedAway } from "./walk.js";
import { lookUp } from "./world.js";

const [LITERAL_START, LITERAL_END, FRAME_MARK] = ["\x01", "\x02", "\x03"];
const COLUMN_SPAN_MAX = 64;
const HEADINGS = "h1, h2, h3, h4, h5, h6, [role=heading]";
const HEADER_EXTRA_MAX = 24;

function printable(text) {
  return text.toWellFormed().replace(/[^\P{Cc}\t\n]|[\p{Co}\u200b\u00ad]/gu, "");
}

function indented(text, first, rest) {
  return first + text.replace(/\n(?!\n)/g, `\n${rest}`);
}

/** Puts marks around text, and leaves its outer spaces outside them. */
function enclosed(text, before, after = before) {
  const inner = text.trim();
  if (!inner) return text;
  const start = text.length - text.trimStart().length;
  return text.slice(0, start) + before + inner + after + text.slice(start + inner.length);
}

/** A fence that is longer than any run of backticks in the code. */
function fenceFor(code, least) {
  const longest = (code.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length), 0);
  return "`".repeat(Math.max(least, longest + 1));
}

function destination(url) {
  const short = url.startsWith(`${location.href.split("#")[0]}#`) && window === top;
  const shown = short ? url.slice(url.indexOf("#")) : url;
  return shown.replace(/[()\s|]/g, (character) => escape(character));
}

/** Blocks of text, the last of which may still be growing. */
class Blocks {
  #blocks = new Array();
  #line = "";
  /** Whether a space would follow another, or begin a line. */
  #spaced = true;

  write(text) {
    const added = this.#spaced ? text.replace(/^ /, "") : text;
    this.#line += added;
    if (added) this.#spaced = /[ \n]$/.test(added);
  }

  add(block = "") {
    if (this.#line.trim()) this.#blocks.push(this.#line.trim());
    if (block.trim()) this.#blocks.push(block);
    [this.#line, this.#spaced] = ["", true];
  }

  join(separator) {
    this.add();
    return this.#blocks.join(separator);
  }

  /** On one line, with the spaces that part it from the text around it. */
  static inline(fill) {
    const blocks = new Blocks();
    blocks.#spaced = false;
    fill(blocks);
    const text = blocks.#blocks.length ? ` ${blocks.join(" ")} ` : blocks.#line;
    return text.replaceAll("\n", " ");
  }
}

class Writer {
  walk = new Walk();
  frames = new Array();

  /** It may stop once it has written `room` characters. */
  constructor(plain, room) {
    this.room = room;
    this.plain = plain;
  }

  #literal(text) {
    return this.plain || !/[\\`*_[\]<|]/.test(text)
      ? text
      : enclosed(text, LITERAL_START, LITERAL_END);
  }

  #children(element, style, out, how) {
    this.walk.children(element, style, (node, own) => this.#child(node, own, out, how));
  }

  #child(node, style, out, how) {
    if (node instanceof Element) this.element(node, style, out, how);
    else if (style.visibility === "visible" && style.fontSize !== "0px")
      this.#text(node, style, out, how);
  }

  #text(node, style, out, how) {
    const text = printable(drawnText(node.data, style));
    this.room -= text.replace(/\s+/g, "").length;
    if (this.room < 0) this.walk.stop();
    if (how.code) return out.write(how.pre ? text : text.replace(/\s+/g, " "));
    const spaces = style.whiteSpaceCollapse === "collapse" ? /\s+/g : /[^\S\n]+/g;
    out.write(this.#literal(text.replace(spaces, " ")));
  }

  #inline(element, style, how) {
    return Blocks.inline((out) => this.#children(element, style, out, how));
  }

  #block(element, style, how, separator = "\n\n") {
    const out = new Blocks();
    this.#children(element, style, out, how);
    return out.join(separator);
  }

  element(element, style, out, how) {
    if (style.display === "none" || isTuckedAway(element, style) || isTransparent(element, style))
      return;
    const name = tagOf(element);
    if (name === "br") return out.write("\n");
    if (how.code) {
      this.#children(element, style, out, how);
      if (!isInline(style) && !style.display.startsWith("inline")) out.endLine?.();
      return;
    }
    const role = roleOf(element);
    if (/^(input|select|textarea|img)$/.test(name) || FRAMES.test(name)) {
      if (style.visibility === "visible") this.#replaced(element, role, out);
    } else if (role === "heading") {
      const text = this.#inline(element, style, how).trim();
      out.add(text && !this.plain ? `${"#".repeat(headingLevel(element))} ${text}` : text);
    } else if (name === "pre") this.#code(element, style, out);
    else if (role === "list") out.add(this.#list(element, style, how));
    else if (isDataTable(element, role)) this.#table(element, style, out, how);
    else if (name === "blockquote" && !this.plain)
      out.add(this.#block(element, style, how).replace(/^(?=[^])/gm, "> "));
    else if (name === "hr") out.add(this.plain ? "" : "---");
    else this.#phrase(element, role, style, out, how);
  }

  /** A heading and what follows it, up to the next heading of its level or a higher one. */
  section(heading, out) {
    const start = headerOf(heading);
    const parent = parentOf(start);
    const ends = (node) =>
      [node, ...membersOf(node).querySelectorAll(HEADINGS)].some(
        (other) =>
          fitsSelector(other, HEADINGS) &&
          membersOf(other).checkVisibility() &&
          headingLevel(other) <= headingLevel(heading),
      );
    let within = false;
    this.walk.children(parent, getComputedStyle(parent), (node, own) => {
      within = node === start || (within && !(node instanceof Element && ends(node)));
      if (within) this.#child(node, own, out, {});
    });
  }

  #phrase(element, role, style, out, how) {
    const block = !isInline(style) && !style.display.startsWith("inline");
    const gap = isInline(style) ? "" : " ";
    if (block) out.add();
    out.write(gap);
    const marked = this.plain ? null : this.#marked(element, role, style, how);
    if (marked === null) this.#children(element, style, out, how);
    else out.write(marked);
    out.write(gap);
    if (block) out.add();
  }

  /** A link, a piece of code or an emphasis. Null for anything else. */
  #marked(element, role, style, how) {
    const url = role === "link" && urlOf(element);
    if (url) {
      const text = this.#inline(element, style, how);
      const unseen = text.trim() || style.visibility !== "visible";
      const label = unseen ? text : this.#literal(printable(nameOf(element, role)));
      return enclosed(label, "[", `](${destination(url)})`);
    }
    if (/^(code|kbd|samp|tt)$/.test(tagOf(element)) && !element.querySelector("a[href], pre")) {
      const code = this.#inline(element, style, { ...how, code: true });
      if (how.cell && code.includes("|")) return this.#literal(code);
      const [fence, pad] = [fenceFor(code, 1), code.includes("`") ? " " : ""];
      return enclosed(code, fence + pad, pad + fence);
    }
    const mark = { strong: "**", b: "**", em: "*", del: "~~", s: "~~" }[tagOf(element)];
    if (typeof mark !== "string" || how[mark] || element.querySelector("p, div, ul, table"))
      return null;
    return enclosed(this.#inline(element, style, { ...how, [mark]: true }), mark);
  }

  /** What has no text of its own: a frame, a picture or a field. */
  #replaced(element, role, out) {
    if (FRAMES.test(tagOf(element))) {
      if (element.clientWidth <= 1 || element.clientHeight <= 1) return;
      this.frames.push(element);
      return out.add(FRAME_MARK);
    }
    const check = checkOf(element, role);
    if (check) return out.write(check === "checked" ? " [x] " : " [ ] ");
    const chosen = [...(element.selectedOptions ?? [])].map(({ label }) => label).join(", ");
    const named = role === "image" || role === "button";
    const shown = chosen || valueOf(element, role) || (named ? nameOf(element, role) : "");
    const text = this.#literal(printable(shown));
    const source = role === "image" && /^https?:/.test(element.currentSrc) && !this.plain;
    out.write(text && source ? `![${text}](${destination(element.currentSrc)})` : ` ${text} `);
  }

  #code(element, style, out) {
    let code = "";
    const lines = {
      write: (text) => (code += text),
      endLine: () => (code += code.endsWith("\n") ? "" : "\n"),
    };
    this.#children(element, style, lines, { code: true, pre: true });
    code = code.trimEnd();
    const classes = [element, element.firstElementChild].map((node) => node?.className).join(" ");
    const language = /\blang(?:uage)?-([\w+#-]+)/.exec(classes)?.[1] ?? "";
    const fence = fenceFor(code, 3);
    out.add(this.plain || !code ? code : `${fence}${language}\n${code}\n${fence}`);
  }

  #list(list, style, how) {
    const entries = new Blocks();
    let number = list instanceof HTMLOListElement ? list.start : NaN;
    this.walk.children(list, style, (node, own) => {
      const out = new Blocks();
      if (node instanceof Element) this.element(node, own, out, how);
      else this.#text(node, own, out, how);
      const text = out.join("\n");
      if (!text) return;
      if (/^(ul|ol)$/.test(tagOf(node))) return entries.add(indented(text, "  ", "  "));
      if (node instanceof HTMLLIElement && node.hasAttribute("value")) number = node.value;
      const marker = list instanceof HTMLOListElement ? `${number++}. ` : "- ";
      entries.add(indented(text, marker, " ".repeat(marker.length)));
    });
    return entries.join("\n");
  }

  /** Calls `visit` for the drawn descendants that have one of `roles`, and for none within them. */
  #each(element, style, roles, visit) {
    this.walk.children(element, style, (node, own) => {
      if (!(node instanceof Element) || own.display === "none" || own.visibility === "collapse")
        return;
      if (roles.test(roleOf(node))) visit(node, own);
      else this.#each(node, own, roles, visit);
    });
  }

  #table(table, style, out, how) {
    const rows = new Array();
    // For each column, the row down to which a cell from above fills it.
    const filled = new Array();
    this.#each(table, style, /^(row|caption)$/, (row, rowStyle) => {
      if (roleOf(row) === "caption") return out.add(this.#block(row, rowStyle, how));
      const cells = new Array();
      this.#each(row, rowStyle, /cell$|header$/, (cell, own) => {
        while (filled[cells.length] > rows.length) cells.push("");
        const text = this.#inline(cell, own, { ...how, cell: true }).trim();
        const { colSpan = 1, rowSpan = 1 } = membersOf(cell);
        for (let i = 0; i < Math.min(colSpan, COLUMN_SPAN_MAX); i++)
          filled[cells.push(i ? "" : text) - 1] = rows.length + rowSpan;
      });
      if (cells.length) rows.push(cells);
    });
    if (this.plain || !rows.length)
      return out.add(rows.map((cells) => cells.join("\t")).join("\n"));
    const width = rows.reduce((most, cells) => Math.max(most, cells.length), 0);
    const head = Array.from({ length: width }, (_, i) => rows[0][i] ?? "");
    const lines = [head, head.map(() => "---"), ...rows.slice(1)];
    out.add(lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n"));
  }
}

/** The heading, with any wrappers that add little more than an anchor or an "edit" link. */
function headerOf(heading) {
  const most = membersOf(heading).textContent.trim().length + HEADER_EXTRA_MAX;
  const isWrapper = (node) =>
    node &&
    fitsSelector(node, "div, header, hgroup, a, span") &&
    !node.querySelector("p, ul, ol, table") &&
    node.querySelectorAll(HEADINGS).length === 1 &&
    node.textContent.trim().length <= most;
  let header = heading;
  while (isWrapper(membersOf(header).parentElement)) header = membersOf(header).parentElement;
  return header;
}

/** A table that holds the parts of a page is only their layout. */
function isDataTable(element, role) {
  if (!/^(table|grid|treegrid)$/.test(role)) return false;
  if (membersOf(element).querySelector("table, h1, h2, h3, pre, iframe")) return false;
  return !(element instanceof HTMLTableElement) || element.rows.length > 1;
}

/** The page's main content, if it marks that, or else all of it. */
function mainContent() {
  const shown = (selector) =>
    [...document.querySelectorAll(selector)].filter((element) =>
      membersOf(element).checkVisibility(),
    );
  const only = (elements) => (elements.length === 1 ? elements[0] : undefined);
  return only(shown("main, [role=main]")) ?? only(shown("article"));
}

export function main(request, ...roots) {
  limitText(request.max_text);
  noteRoots(roots);
  const part = request.scope === "main" && !request.within ? mainContent() : undefined;
  const whole = { element: part ?? document.documentElement, stale: undefined };
  const { element, stale } = request.target ? lookUp(request.target) : whole;
  if (stale) return answer(request, { stale });

  const [writer, out] = [new Writer(request.format === "text", request.max_text), new Blocks()];
  if (request.target && roleOf(element) === "heading") writer.section(element, out);
  else if (element) writer.element(element, getComputedStyle(element), out, {});
  const text = out.join("\n\n");
  const pieces = wellFormed(text.slice(0, request.max_text)).split(FRAME_MARK);
  const items = pieces.map((name) => ({ role: "text", name }));
  const frames = writer.frames.slice(0, pieces.length - 1).map((node, after) => ({ node, after }));
  const truncated = writer.walk.truncated || text.length > request.max_text;
  return answer(request, { items, truncated }, frames, writer.walk.hosts);
}
