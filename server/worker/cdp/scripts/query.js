// A description of an element, as words to look for and the roles that it asks for.

const FILLERS = new Set(
  `a an the to for of in on at with and or that this is it its by from into next near beside under
   above below inside within top bottom left right page element labelled labeled named called says
   saying containing all any main`.split(/\s+/),
);

const FIELDS = "textbox searchbox combobox spinbutton Date DateTime InputTime";
/** Phrases, the roles that they mean, and those that look alike. A longer phrase comes first. */
const ROLE_PHRASES = [
  [
    "file input|file field|file picker|file chooser|file upload|upload input|upload field",
    "file",
    "button",
  ],
  ["check box|checkbox|tick box|toggle|switch", "checkbox switch menuitemcheckbox", "button"],
  ["radio button|radio", "radio menuitemradio", ""],
  [
    "drop down|dropdown|combo box|combobox|selector|select box|select menu|picker",
    "combobox listbox Date DateTime InputTime ColorWell",
    "button",
  ],
  ["nav bar|navbar|navigation bar|navigation menu", "navigation menubar", ""],
  ["menu item", "menuitem menuitemcheckbox menuitemradio", "link option"],
  [
    "text box|textbox|text field|text area|textarea|input field|input box|input|field|box|bar|editor",
    FIELDS,
    "checkbox slider",
  ],
  ["button|btn", "button DisclosureTriangle", "link tab menuitem clickable"],
  ["link|hyperlink", "link", "button clickable"],
  ["icon", "button link image clickable", ""],
  ["image|picture|photo", "image", ""],
  ["heading|headline", "heading", ""],
  ["slider", "slider", ""],
  ["option", "option", "radio checkbox menuitem"],
  ["tab", "tab", "link button"],
  ["dialog|modal|popup", "dialog alertdialog", ""],
  ["table", "table grid", ""],
  ["form", "form search", ""],
];

const SYNONYMS_OF_WORDS = [
  "login|log in|sign in|signin|log on",
  "logout|log out|sign out|signout",
  "signup|sign up|register|create account",
  "cart|basket|bag",
  "search|find|query",
  "delete|remove|trash",
  "close|dismiss",
  "email|e mail",
  "username|user name|user",
  "phone|telephone|tel|mobile",
  "submit|send|save",
  "upload|attach|choose file|select file",
  "settings|preferences",
  "previous|prev|back",
  "accept|agree|allow",
  "quantity|qty",
  "zip|postcode|postal",
  "navigation|nav|menu|sidebar",
  "footer|contentinfo",
  "header|banner",
];

/** Lower-case words without accents or plural endings, each between spaces. */
export function fold(text) {
  const words = text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase()
    .replace(/[^\p{L}\p{N}\p{M}]+/gu, " ")
    .replace(/(?<=(?:x|ch|sh|ss))es\b|(?<=[a-z]{2}[a-rt-z])s\b/g, "")
    .trim();
  return words ? ` ${words} ` : "";
}

const SYNONYM_GROUPS = SYNONYMS_OF_WORDS.map((group) => group.split("|").map(fold));

class Word {
  /** `text` is folded, and may be a phrase that has synonyms. */
  constructor(text) {
    this.text = text;
    this.synonyms = SYNONYM_GROUPS.find((group) => group.includes(text)) ?? [];
    // These scripts put no spaces between words.
    this.unspaced = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Thai}]/u.test(text);
  }

  /** From 0 to 1. */
  strengthIn(folded) {
    if (folded.includes(this.text)) return 1;
    if (this.synonyms.some((synonym) => folded.includes(synonym))) return 0.8;
    const bare = this.text.trim();
    if (this.unspaced) return Number(folded.includes(bare));
    if (bare.length < 4 || /\d/.test(bare)) return 0;
    return folded.includes(` ${bare}`) ? 0.7 : folded.includes(bare) ? 0.4 : 0;
  }
}

export class Query {
  words = new Array();
  #roles = new Map();

  constructor(text) {
    this.whole = fold(text);
    let rest = this.#takeRole(this.whole);
    for (const phrase of SYNONYM_GROUPS.flat()) {
      if (!phrase.trim().includes(" ") || !rest.includes(phrase)) continue;
      this.words.push(new Word(phrase));
      rest = rest.replace(phrase, " ");
    }
    const others = rest.split(" ").filter(Boolean);
    const telling = others.filter((word) => !FILLERS.has(word));
    // "Next" and "top" are what a link may well say.
    const plain = others.filter((word) => !/^(a|an|the|all|any|on|page)$/.test(word));
    const kept = telling.length || this.words.length ? telling : plain;
    this.words.push(...kept.map((word) => new Word(` ${word} `)));
    // A name such as "×" or "+" has no word in it.
    this.symbols = text.match(/(?<!\S)[^\p{L}\p{N}\s]+(?!\S)/gu) ?? [];
  }

  /** The first role that is named is that of the element: "Save button in the dialog". */
  #takeRole(folded) {
    const found = ROLE_PHRASES.flatMap(([phrases, exact, near]) =>
      phrases.split("|").map((phrase) => ({ phrase: fold(phrase), exact, near })),
    ).filter(({ phrase }) => folded.includes(phrase));
    const place = ({ phrase }) => folded.indexOf(phrase);
    const end = (match) => place(match) + match.phrase.length - 1;
    // In "image link" the first word only describes the second, but not in "file input field".
    const modifies = (a) => a.exact !== "file" && found.some((b) => place(b) === end(a));
    const [first] = found.filter((a) => !modifies(a)).sort((a, b) => place(a) - place(b));
    if (!first) return folded;
    for (const role of first.near.split(" ")) this.#roles.set(role, 0.5);
    for (const role of first.exact.split(" ")) this.#roles.set(role, 1);
    return folded.replace(first.phrase, " ");
  }

  /** From 0 to 1. */
  roleFit({ role, clickable, name, element }) {
    const kinds = [role, clickable && "clickable", element.type === "file" && "file"];
    const fit = Math.max(...kinds.map((kind) => this.#roles.get(kind) ?? 0));
    return fit + Number(this.symbols.includes(name));
  }

  /** How much of a folded name the query has, from 0 to 1. */
  shareOf(name) {
    if (!name) return 0;
    if (this.whole.includes(name) || this.words.some(({ synonyms }) => synonyms.includes(name)))
      return 1;
    const words = name.trim().split(" ");
    return (0.8 * words.filter((word) => this.whole.includes(` ${word} `)).length) / words.length;
  }
}
