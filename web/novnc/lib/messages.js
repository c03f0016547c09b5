// The API's error messages are written for programs' authors. This rewords them for a person who
// has only a form in front of them. What is in double quotes is a value, and is left alone.

/** @type {[unit: string, seconds: number][]} */
const TIME_UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
  ["second", 1],
];
/** @type {[RegExp, string][]} */
const ADVICE = [
  // A WebSocket's reason for closing begins with the error's code.
  [/^(?:[a-z]+(?:_[a-z]+)+|forbidden|unauthorized|cancelled|timeout|conflict|unsupported): /, ""],
  [/; call resume$/, ". Resume it first"],
  [/; call takeover first$/, ". Take over first"],
  [/ask for profile_read_only$/, "tick “Do not save changes to the profile”"],
  [/; ask them to hand back, or pass "force": true$/, ". Press Take over again to take control"],
  [/; wait for the event control\.handback$/, ". Wait until they hand back"],
  [/; take over with "force": true first$/, ". Take over first"],
  [/; give policy$/, ". Choose a policy"],
  [/[;.] [^;."]*(?:\b(?:GET|PUT|POST|DELETE) \/v1\/|\/openapi\.json)[^"]*$/, ""],
  [/ \(limit \w+\)$/, ""],
  [/\ba-z, 0-9, - and _/, "the small letters a to z, digits, - and _"],
  [/^there is no (\w+) "?(?:undefined|null)?"?$/, "the address names no $1"],
];
/** A message about one field begins with that field's name. */
const SUBJECT = /^"?([a-z]\w*)(?:\[\d+\])?"?(?= (?:must|is|needs|may)\b| ")/;
/** Inside a sentence, only an underscore tells a field's name from a word. */
const VALUE_OR_FIELD = /"[^"]*"|(?<=^| )[a-z]+(?:_[a-z]+)+(?= (?:must|is|needs|may)\b)/g;

/**
 * A length of time in its two largest units: "1 hour 30 minutes".
 * @param {number} seconds
 */
export function duration(seconds) {
  const parts = [];
  let left = Math.max(0, Math.floor(seconds));
  for (const [unit, size] of TIME_UNITS) {
    const count = Math.floor(left / size);
    if (count > 0 || parts.length > 0) {
      parts.push(count > 0 ? `${count.toLocaleString("en")} ${unit}${count > 1 ? "s" : ""}` : "");
    }
    left %= size;
  }
  return parts.slice(0, 2).join(" ").trim() || "0 seconds";
}

/**
 * The API's name for the field that a message is about, if it may be about one.
 * @param {string} message
 */
export function fieldOf(message) {
  return SUBJECT.exec(message)?.[1];
}

/**
 * @param {string} message
 * @param {Map<string, string>} [labels] the form's label for each of the API's fields
 */
export function reword(message, labels = new Map()) {
  const nameOf = (/** @type {string} */ field) =>
    labels.get(field) ??
    field
      .replace(/^ttl_s$/, "the lifetime")
      .replace(/_s$/, "")
      .replaceAll("_", " ");
  let text = ADVICE.reduce((sofar, [pattern, words]) => sofar.replace(pattern, words), message);
  if (/\b[a-z_]+_s (?:must be from|may now be) /.test(text)) {
    text = text.replace(/"[^"]*"|(?<= )(\d+)(?: s)?\b/g, (value, seconds) =>
      seconds ? duration(Number(seconds)) : value,
    );
  }
  return text
    .replace(SUBJECT, (_whole, field) => nameOf(field))
    .replace(VALUE_OR_FIELD, (found) => (found.startsWith('"') ? found : nameOf(found)));
}

/**
 * A sentence about a policy, with rules numbered as its form numbers them.
 * @param {string} text
 */
export function inFormTerms(text) {
  return text
    .replace(/egress\.rules\[(\d+)\]/g, (_whole, index) => `rule ${Number(index) + 1}`)
    .replaceAll("egress.default", "the default")
    .replace(/(?<=\. )rule /g, "Rule ");
}
