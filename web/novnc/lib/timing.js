// Timers and retries that end with an AbortSignal, as everything on a page does.

const FIRST_RETRY_MS = 250;
const LAST_RETRY_MS = 5000;

/**
 * Resolves after `ms`, or as soon as `signal` aborts.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @returns {Promise<void>}
 */
export function sleep(ms, signal) {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      signal.removeEventListener("abort", finish);
      resolve();
    };
    const timer = setTimeout(finish, signal.aborted ? 0 : ms);
    signal.addEventListener("abort", finish);
  });
}

/**
 * Runs `work` now, and again `ms` after each run has finished.
 * @param {number} ms
 * @param {AbortSignal} signal
 * @param {() => unknown} work
 */
export async function every(ms, signal, work) {
  while (!signal.aborted) {
    await work();
    await sleep(ms, signal);
  }
}

/**
 * Runs `connection` again whenever it ends, waiting longer each time that it ends quickly.
 * @param {AbortSignal} signal
 * @param {() => Promise<void>} connection resolves when the connection has closed
 */
export async function keepConnected(signal, connection) {
  let delay = FIRST_RETRY_MS;
  while (!signal.aborted) {
    const started = performance.now();
    await connection();
    const lasted = performance.now() - started > LAST_RETRY_MS;
    delay = lasted ? FIRST_RETRY_MS : Math.min(delay * 2, LAST_RETRY_MS);
    await sleep(delay * (0.5 + Math.random() / 2), signal);
  }
}

/**
 * Wraps `work` so that runs never overlap: calls made during a run share the one that follows it.
 * @param {() => Promise<void>} work
 * @returns {() => Promise<void>} resolves once a run that began after the call has finished
 */
export function coalesce(work) {
  /** @type {Promise<unknown>} */
  let current = Promise.resolve();
  /** @type {Promise<void> | null} */
  let queued = null;
  return () => {
    if (!queued) {
      queued = current.then(() => {
        queued = null;
        return work();
      });
      current = queued.catch(() => {});
    }
    return queued;
  };
}

/**
 * Runs at most `places` pieces of work at once, and the others in their order of arrival. A browser
 * opens only six connections to a server, so work in the background must leave some for a click.
 * @param {number} places
 * @returns {<Result>(work: () => Promise<Result>) => Promise<Result>}
 */
export function limiter(places) {
  /** @type {((value?: unknown) => void)[]} */
  const waiting = [];
  return async (work) => {
    if (places > 0) places--;
    else await new Promise((resolve) => waiting.push(resolve));
    try {
      return await work();
    } finally {
      const next = waiting.shift();
      if (next) next();
      else places++;
    }
  };
}
