// Sends requests, and tries them again. It uses node:http because Node's fetch() gives up on an
// answer after five minutes, and a call may wait longer for a person.

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { DeskboxError, failureIn } from "./error.js";
import type { NewSession } from "./types.js";

const FIRST_PAUSE_S = 0.25;
const LONGEST_PAUSE_S = 60;

/** The first four default to DESKBOX_URL, DESKBOX_TOKEN, DESKBOX_PROJECT and DESKBOX_CA_FILE. */
export interface ClientOptions {
  url?: string;
  token?: string;
  project?: string;
  caFile?: string;
  /** 4 by default. */
  retries?: number;
}

export interface Options {
  signal?: AbortSignal;
}

export interface KeyedOptions extends Options {
  /** By default a new one, which covers this call's own retries. */
  idempotencyKey?: string;
}

export interface Request {
  verb: string;
  path: string;
  query?: object;
  body?: object;
  /** To repeat. */
  safe?: boolean;
  keyed?: boolean;
  /** In place of `body`. `open` gives the bytes afresh for each try. */
  content?: { length: number; open(): Readable };
}

/** One segment of a path. An empty one, or dots, would name another route. */
export function part(text: string): string {
  if (!text || /^\.+$/.test(text)) throw new TypeError(`"${text}" is not an id or a name`);
  return encodeURIComponent(text);
}

export function backoffMs(failures: number): number {
  return Math.min(FIRST_PAUSE_S * 2 ** failures, LONGEST_PAUSE_S) * (500 + 500 * Math.random());
}

interface Answer {
  response: http.IncomingMessage;
  /** Empty for a success that is streamed. */
  body: Buffer;
}

/** What went wrong with one try. */
interface Setback {
  failure: { code: string; message: string; performed?: string };
  status?: number;
  retryAfter?: number;
  /** It may have taken effect. */
  doubtful: boolean;
  /** Another try may go better. */
  passing: boolean;
}

export class Transport<Own> {
  readonly retries: number;
  readonly connection: { headers: Record<string, string>; ca?: Buffer };
  readonly #base: string;
  readonly #project?: string;
  readonly #own: (info: NewSession) => Own;

  constructor(options: ClientOptions, own: (info: NewSession) => Own) {
    const { DESKBOX_URL, DESKBOX_TOKEN, DESKBOX_PROJECT, DESKBOX_CA_FILE } = process.env;
    const token = (options.token || DESKBOX_TOKEN)?.trim();
    const caFile = options.caFile || DESKBOX_CA_FILE;
    this.#base = (options.url || DESKBOX_URL || "http://127.0.0.1:7700").replace(/\/+$/, "");
    if (!token) throw new TypeError("give a token, or set DESKBOX_TOKEN");
    if (!/^https?:\/\//.test(this.#base))
      throw new TypeError(`the URL "${this.#base}" must start with http:// or https://`);
    this.#project = options.project || DESKBOX_PROJECT || undefined;
    this.#own = own;
    this.retries = options.retries ?? 4;
    this.connection = { headers: { Authorization: `Bearer ${token}` } };
    if (caFile) this.connection.ca = readFileSync(caFile);
  }

  /** Numbers go with commas between, and the name of a list of strings repeats. */
  url(path: string, query: object = {}): URL {
    const url = new URL(this.#base + path);
    for (const [name, value] of Object.entries({ project: this.#project, ...query }))
      for (const each of Array.isArray(value) && typeof value[0] !== "number" ? value : [value])
        if (each !== undefined && each !== null) url.searchParams.append(name, String(each));
    return url;
  }

  #open(request: Request, key?: string, signal?: AbortSignal): http.ClientRequest {
    const url = this.url(request.path, request.query);
    const text = request.body ? JSON.stringify(request.body) : "";
    const headers = {
      ...this.connection.headers,
      "Content-Length": request.content?.length ?? Buffer.byteLength(text),
      ...(text && { "Content-Type": "application/json" }),
      ...(key && { "Idempotency-Key": key }),
    };
    const settings = { ...this.connection, method: request.verb, headers, signal };
    const message = (url.protocol === "https:" ? https : http).request(url, settings);
    const source = request.content?.open();
    if (!source) return message.end(text);
    message.on("close", () => source.destroy());
    return source.on("error", (error) => message.destroy(error)).pipe(message);
  }

  #refusal({ response, body }: Answer): Setback {
    const status = response.statusCode ?? 0;
    const failure = failureIn(body);
    const wait = response.headers["retry-after"] ?? "";
    const busy = failure !== undefined && (status === 429 || status === 503);
    const message = `${this.#base} answered ${status}, and not as Deskbox does`;
    return {
      failure: failure ?? { code: "unreachable", message },
      status,
      retryAfter: /^\d+$/.test(wait) ? Number(wait) : undefined,
      doubtful: (failure?.performed ?? (status >= 500 && !busy ? "unknown" : "no")) !== "no",
      passing: busy || (!failure && [429, 502, 503, 504].includes(status)),
    };
  }

  async #try(request: Request, key: string | undefined, stream: boolean, signal?: AbortSignal) {
    const outgoing = this.#open(request, key, signal);
    let connected = false;
    outgoing.on("socket", (socket) => {
      connected = outgoing.reusedSocket;
      const event = outgoing.protocol === "https:" ? "secureConnect" : "connect";
      if (!connected) socket.once(event, () => (connected = true));
    });
    try {
      const response = await new Promise<http.IncomingMessage>((resolve, reject) =>
        outgoing.on("response", resolve).on("error", reject),
      );
      const good = (response.statusCode ?? 0) < 300;
      const answer = { response, body: good && stream ? Buffer.alloc(0) : await buffer(response) };
      return good ? answer : this.#refusal(answer);
    } catch (cause) {
      signal?.throwIfAborted();
      const { code = "", message } = cause as NodeJS.ErrnoException;
      const failure = { code: "unreachable", message: `${this.#base}: ${message || code}` };
      return { failure, doubtful: connected, passing: true } as Setback;
    }
  }

  async send(request: Request, options: KeyedOptions, stream = false): Promise<Answer> {
    const key = request.keyed ? (options.idempotencyKey ?? randomUUID()) : undefined;
    const onlyReads = request.safe && !["PUT", "DELETE"].includes(request.verb);
    let doubtful = false;
    for (let failures = 0; ; failures++) {
      const outcome = await this.#try(request, key, stream, options.signal);
      if ("response" in outcome) return outcome;
      const { failure, status, retryAfter } = outcome;
      const asked = retryAfter ?? 0;
      doubtful ||= outcome.doubtful && !onlyReads;
      const again = outcome.passing && (!doubtful || request.safe || key);
      if (!again || failures >= this.retries || asked > LONGEST_PAUSE_S) {
        const said = failure.performed ?? "no";
        const performed = doubtful && said === "no" ? "unknown" : said;
        throw new DeskboxError({ ...failure, performed }, status, retryAfter);
      }
      await sleep(1000 * asked + backoffMs(asked ? 0 : failures), undefined, options);
    }
  }

  async bytes(request: Request, options: Options): Promise<Buffer> {
    return (await this.send(request, options)).body;
  }

  async json<T>(request: Request, options: KeyedOptions): Promise<T> {
    const { response, body } = await this.send(request, options);
    try {
      return JSON.parse(body.toString());
    } catch {
      const message = `${this.#base} did not answer with JSON`;
      const failure = { code: "unreachable", message, performed: "unknown" };
      throw new DeskboxError(failure, response.statusCode);
    }
  }

  async *page<T>(request: Request, options: Options): AsyncGenerator<T> {
    type Page = { items: T[]; next: string | null; missing_nodes?: string[]; warning?: string };
    let cursor: string | null = null;
    do {
      const query: object = { ...request.query, cursor };
      const page = await this.json<Page>({ ...request, query }, options);
      if (page.missing_nodes?.length)
        process.emitWarning(`the list lacks the nodes ${page.missing_nodes.join(", ")}`);
      if (page.warning) process.emitWarning(page.warning);
      yield* page.items;
      cursor = page.next;
    } while (cursor !== null);
  }

  async session(request: Request, options: KeyedOptions): Promise<Own> {
    return this.#own(await this.json(request, options));
  }

  async sessions(request: Request, options: KeyedOptions): Promise<Own[]> {
    return (await this.json<{ items: NewSession[] }>(request, options)).items.map(this.#own);
  }
}
