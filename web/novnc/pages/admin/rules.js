// A policy's rules in words, and the rules that follow from what a session tried to reach. A rule
// that is made here names one host, and never changes what a rule about methods or paths decides.

/** @import { Attempt, Policy, Rule, Verdict } from "../../../types/admin.js" */

/** @typedef {{index: number, rule: Rule}} Insertion a rule, and the index of the one it precedes */

const WEB_PORTS = [80, 443];
/** A last label that starts with a letter rules out every way of writing an address. */
const HOST_NAME = /^(?:[a-z0-9_-]{1,63}\.)*[a-z][a-z0-9_-]{0,62}$/;
const HOST_LENGTH_MAX = 253;

/**
 * Whether a guest's host can go into a rule as it is. A wildcard or a range would open other
 * hosts, and a rule that names an address opens it even if it is private.
 * @param {unknown} host
 */
export function isHostName(host) {
  return typeof host === "string" && host.length <= HOST_LENGTH_MAX && HOST_NAME.test(host);
}

/**
 * @param {string | null | undefined} name such as "egress.rules[2]" or "egress.rules[2].host"
 * @returns {number | undefined}
 */
export function ruleIndex(name) {
  const found = /^egress\.rules\[(\d+)\]/.exec(name ?? "");
  return found ? Number(found[1]) : undefined;
}

/** @param {Rule} rule */
export function ruleText({ action, host, port, from, methods, path, address, inspect, release }) {
  const parts = [
    action,
    methods?.join(", "),
    `${host}${path ?? ""}`,
    port && `on port ${port}`,
    from && `from the ${from}`,
    address && `at ${address}`,
    inspect && "(inspected)",
    release && "(downloads released)",
  ];
  return parts.filter(Boolean).join(" ");
}

/** @param {Policy} policy */
function linesOf(policy) {
  const { egress, downloads, confirm, secrets, approval_timeout_s, shell, sudo } = policy;
  return [
    ...egress.rules.map(ruleText),
    `${egress.default} when no rule matches`,
    ...(egress.proxy ? [`the upstream proxy ${Object.values(egress.proxy).join(" ")}`] : []),
    `${downloads.default} downloads`,
    ...downloads.release.map((type) => `release ${type}`),
    ...confirm.map((method) => `confirm ${method}`),
    ...secrets.map((name) => `the secret ${name}`),
    ...(policy.extensions ?? []).map((name) => `the extension ${name}`),
    `${policy.ports ?? "deny"} opening ports`,
    `approvals wait ${approval_timeout_s} s`,
    `shell ${shell ? "on" : "off"}`,
    `sudo ${sudo ? "on" : "off"}`,
  ];
}

/**
 * How one policy differs from another, a line for each difference.
 * @param {Policy} before
 * @param {Policy} after
 */
export function differences(before, after) {
  const [old, now] = [before, after].map((policy) => new Set(linesOf(policy)));
  const order = (/** @type {Policy} */ { egress }) =>
    egress.rules.map(ruleText).filter((line) => old.has(line) && now.has(line));
  return [
    ...[...old].filter((line) => !now.has(line)).map((line) => `Removed: ${line}`),
    ...[...now].filter((line) => !old.has(line)).map((line) => `Added: ${line}`),
    ...(order(before).join("\n") === order(after).join("\n") ? [] : ["The rules' order changed"]),
  ];
}

/** @param {Rule} rule */
function isPerRequest(rule) {
  return Boolean(rule.path || rule.methods);
}

/**
 * Whether the proxy refused a whole host because of the rules, and not one request, or for another
 * cause. Only such a message begins like this, and its beginning has nothing else of the guest's.
 * @param {Attempt} attempt
 */
export function isHostBlock({ host, port, from, message }) {
  const start = `${host}:${port} from the ${from} `;
  return ["is denied by ", "needs a person's "].some((end) => message?.startsWith(start + end));
}

/**
 * The rule that lifts a block, or null if a rule for the host should not. It goes just before the
 * rule that decided and matches nothing that that rule did not, so no other rule loses any force.
 * @param {Policy} policy
 * @param {Attempt} attempt
 * @param {Pick<Verdict, "rule" | "address">} verdict the policy's, on that attempt
 * @returns {Insertion | null}
 */
export function liftingRule({ egress: { rules } }, { host, port, from }, verdict) {
  const index = ruleIndex(verdict.rule) ?? rules.length;
  const decider = rules[index];
  if (!isHostName(host) || !verdict.rule) return null;
  if (decider && (decider.action === "allow" || isPerRequest(decider))) return null;
  /** @type {Rule} */
  const rule = { action: "allow", host, from };
  if (decider?.port || !WEB_PORTS.includes(port)) rule.port = port;
  if (verdict.address) rule.address = verdict.address;
  return { index, rule };
}

/**
 * Drops repeats, and joins a rule for the browser with the same one for the shell.
 * @param {Insertion[]} insertions
 */
export function merged(insertions) {
  /** @type {Map<string, Insertion>} */
  const byKey = new Map();
  for (const { index, rule } of insertions) {
    const { from, ...forBoth } = rule;
    const key = JSON.stringify([index, forBoth]);
    const isForBoth = byKey.has(key) && byKey.get(key)?.rule.from !== from;
    byKey.set(key, { index, rule: isForBoth ? forBoth : rule });
  }
  return [...byKey.values()];
}

/**
 * @param {Policy} policy
 * @param {Insertion[]} insertions
 * @returns {Policy}
 */
export function withRules(policy, insertions) {
  const rules = [...policy.egress.rules];
  for (const { index, rule } of insertions.toSorted((a, b) => a.index - b.index).reverse()) {
    rules.splice(index, 0, rule);
  }
  return { ...policy, egress: { ...policy.egress, rules } };
}

/**
 * @param {Rule} rule
 * @param {Attempt} attempt to a name
 */
function coversConnection({ action, host, port, from }, attempt) {
  const hasHost = host.startsWith("*")
    ? attempt.host.endsWith(host.slice(1))
    : host === attempt.host;
  const hasPort = port
    ? port === attempt.port
    : action !== "allow" || WEB_PORTS.includes(attempt.port);
  return hasHost && hasPort && (!from || from === attempt.from);
}

/**
 * The rules that allow only some requests to a host, and so lose their point once it is allowed whole.
 * @param {Policy} policy
 * @param {Attempt[]} attempts
 */
export function partialAllowances({ egress: { rules } }, attempts) {
  return rules.filter(
    (rule) =>
      rule.action === "allow" &&
      isPerRequest(rule) &&
      attempts.some((attempt) => coversConnection(rule, attempt)),
  );
}

/**
 * Turns a policy into an allowlist of what a session reached under it. Its settings stay, and so
 * do its rules that deny, that ask and that name addresses.
 * @param {Policy} policy
 * @param {Attempt[]} reached
 * @returns {Policy}
 */
export function allowlist(policy, reached) {
  const original = policy.egress.rules;
  /** @type {(rule: Rule, attempts: Attempt[]) => Rule[]} */
  const oneForEach = (rule, attempts) =>
    merged(
      attempts.map(({ host, port, from }) => ({
        index: 0,
        rule: { ...rule, host, from, ...(WEB_PORTS.includes(port) ? {} : { port }) },
      })),
    ).map((each) => each.rule);

  let left = reached.filter(({ host }) => isHostName(host));
  const rules = original.flatMap((rule) => {
    const isWildcard = rule.host.startsWith("*");
    if (rule.action !== "allow" || !(isWildcard || isHostName(rule.host))) return [rule];
    const covered = new Set(left.filter((attempt) => coversConnection(rule, attempt)));
    if (!isPerRequest(rule)) left = left.filter((attempt) => !covered.has(attempt));
    if (isWildcard) return oneForEach(rule, [...covered]);
    return covered.size > 0 ? [rule] : [];
  });
  // A host that only a rule about some of its requests let through must not be opened whole.
  const byDefault = left.filter(
    (attempt) =>
      attempt.rule === "egress.default" ||
      !original.some((rule) => coversConnection(rule, attempt)),
  );
  rules.push(...oneForEach({ action: "allow", host: "" }, byDefault));
  return { ...policy, egress: { default: "deny", rules } };
}
