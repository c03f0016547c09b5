// Ranks a frame's items against a description such as "search box" or "Delete button for Ada".
// A word counts most in an item's name, less in its attributes, and least in what is around it.

import { answer, noteRoots } from "./answer.js";
import { isInteractive, numbered } from "./items.js";
import { attributeOf, fitsSelector, membersOf } from "./members.js";
import { Query, fold } from "./query.js";
import { CONTAINER_ROLES } from "./roles.js";
import { Structure, usableRoot } from "./structure.js";
import { limitText, tidy } from "./text.js";
import { boundsOf, parentOf } from "./tree.js";

/** The surroundings of only so many items are read, the most promising first. */
const CANDIDATES_MAX = 3000;
const SURROUNDINGS_MAX = 200;
const SURROUNDING_LEVELS = 6;
/** A longer text is a paragraph, which has many words by chance. */
const LABEL_MAX = 120;

/** A match that is far worse than the best is only noise. */
const SHARE_OF_BEST_MIN = 0.5;

const WEIGHTS = { name: 1, label: 0.8, attributes: 0.6, surroundings: 0.45, sections: 0.35 };
const BONUSES = { role: 0.5, wholeName: 0.3, interactive: 0.08, inView: 0.02 };
const ATTRIBUTES = "id name type class placeholder title autocomplete data-testid".split(" ");

function attributesOf({ element, role, value, url }) {
  if (role === "text") return "";
  const given = ATTRIBUTES.map((name) => attributeOf(element, name)?.slice(0, LABEL_MAX) ?? "");
  const first = membersOf(element).firstElementChild;
  const icon = first && attributeOf(first, "class")?.slice(0, LABEL_MAX);
  const path = url?.replace(/^\w+:\/\/[^/]*/, "").slice(-LABEL_MAX);
  const words = [...given, icon, path].join(" ").replace(/(\p{Ll})(\p{Lu})/gu, "$1 $2");
  return `${words} ${role} ${value?.slice(0, LABEL_MAX) ?? ""}`;
}

/** Gives each item the texts in which a query's words are sought, but for its surroundings. */
function candidatesOf(items) {
  const above = new Array();
  let [heading, foldedHeading] = ["", ""];
  return items.map((item, index) => {
    above.length = item.depth;
    const sections = above.at(-1) ?? "";
    const named = CONTAINER_ROLES.has(item.role) || item.name.length <= LABEL_MAX;
    above.push(named ? `${sections}${fold(`${item.role} ${item.name}`)}` : sections);
    if (item.role === "heading") [heading, foldedHeading] = [item.name, fold(item.name)];
    // A field without a label usually follows the text that stands for one. A list that
    // the page draws may be named only by what has been chosen in it.
    const unnamed = (!item.name || item.name === item.value) && isInteractive(item);
    const label = item.placeholder ?? (unnamed ? items[index - 1]?.name.slice(-LABEL_MAX) : "");
    const texts = {
      name: fold(item.name),
      label: fold(label ?? ""),
      attributes: fold(attributesOf(item)),
      surroundings: "",
      sections: sections + foldedHeading,
    };
    return { item, texts, heading, score: 0, context: "" };
  });
}

const shortTexts = new Map();

function shortTextOf(element) {
  if (!shortTexts.has(element)) {
    const short = membersOf(element).textContent.length <= 10 * SURROUNDINGS_MAX;
    const text = short ? tidy(membersOf(element).innerText ?? "") : null;
    shortTexts.set(element, text !== null && text.length <= SURROUNDINGS_MAX ? text : null);
  }
  return shortTexts.get(element);
}

/** The text of the item's row or card: the largest short one that has no second such item. */
function surroundingsOf({ element, name }) {
  let found = "";
  let node = parentOf(element);
  for (let level = 0; level < SURROUNDING_LEVELS && node instanceof Element; level++) {
    const text = node === document.body ? null : shortTextOf(node);
    if (text === null || (name && text.split(name).length > 2)) break;
    found = text;
    if (found !== name && fitsSelector(node, "tr, li, article, [role=row], [role=listitem]")) break;
    node = parentOf(node);
  }
  return found === name || !fold(found) ? "" : found;
}

/** Zero unless the item itself has something of the query. */
function scoreOf({ item, texts }, query) {
  const fit = query.roleFit(item);
  const long = item.name.length > LABEL_MAX ? 0.7 : 1;
  let [sum, own] = [0, 0];
  for (const word of query.words) {
    const within = (key) => WEIGHTS[key] * word.strengthIn(texts[key]);
    const direct = Math.max(long * within("name"), within("label"), within("attributes"));
    own += direct;
    sum += Math.max(direct, within("surroundings"), within("sections"));
  }
  const namesRole = query.words.length === 0 && query.shareOf(texts.name) === 1;
  if (!own && !namesRole && !(fit && (sum || query.words.length === 0))) return 0;
  return (
    sum / Math.max(1, query.words.length) +
    BONUSES.role * fit +
    BONUSES.wholeName * Math.max(query.shareOf(texts.name), query.shareOf(texts.label)) +
    BONUSES.interactive * Number(isInteractive(item) && !item.disabled)
  );
}

function isInView(element) {
  const { top, bottom } = boundsOf(element);
  return bottom > 0 && top < innerHeight;
}

function rank(items, query) {
  const byScore = (a, b) => b.score - a.score;
  const all = candidatesOf(items);
  for (const candidate of all) candidate.score = scoreOf(candidate, query);
  const likely = all.filter(({ item, score }) => score || query.roleFit(item));
  const candidates = likely.sort(byScore).slice(0, CANDIDATES_MAX);
  for (const candidate of candidates) {
    candidate.context = surroundingsOf(candidate.item);
    candidate.texts.surroundings = fold(candidate.context);
    candidate.score = scoreOf(candidate, query);
    if (candidate.score && isInView(candidate.item.element)) candidate.score += BONUSES.inView;
  }
  const [best] = candidates.sort(byScore);
  return candidates.filter(({ score }) => score && score >= SHARE_OF_BEST_MIN * best.score);
}

export function main(request, ...roots) {
  limitText(request.max_text);
  noteRoots(roots);
  const structure = new Structure(usableRoot());
  const all = structure.items();
  const matches = rank(all, new Query(request.query)).slice(0, request.max_items);
  // The surroundings, or else the heading, are given only where a name does not tell matches apart.
  const isAmbiguous = ({ role, name }) =>
    !name || matches.filter(({ item }) => item.role === role && item.name === name).length > 1;
  const items = matches.map(({ item, score, context, heading }) => {
    const section = heading === item.name || heading.length > SURROUNDINGS_MAX ? "" : heading;
    const shown = isAmbiguous(item) ? context || section : "";
    return numbered({ ...item, depth: undefined, omitted: undefined, score, context: shown });
  });
  const frames = all
    .filter(({ role }) => role === "Iframe")
    .map(({ element }) => ({ node: element }));
  return answer(
    request,
    { items, truncated: structure.walk.truncated },
    frames,
    structure.walk.hosts,
  );
}
