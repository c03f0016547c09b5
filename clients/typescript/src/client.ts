// The client and its sessions.

import { randomUUID } from "node:crypto";
import { createReadStream, createWriteStream } from "node:fs";
import { rename, rm, stat } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { dirname, join } from "node:path";
import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";

import { ClientApi, SessionApi } from "./api.js";
import { DeskboxError } from "./error.js";
import { type Events, openEvents } from "./events.js";
import type { ClientOptions, KeyedOptions, Options, Request } from "./transport.js";
import { Transport, part } from "./transport.js";
import type * as t from "./types.js";

/** `mode` is octal, such as "0755". */
type WriteOptions = Options & { mode?: string };

function expectKind(response: IncomingMessage, kind: "file" | "folder", name: string) {
  if ((response.headers["content-type"] === "application/json") === (kind === "folder")) return;
  response.destroy();
  throw new DeskboxError({ code: "bad_request", message: `${name} is not a ${kind}` });
}

async function save(response: IncomingMessage, destination: string, { signal }: Options) {
  const partial = join(dirname(destination), `.deskbox-${randomUUID()}`);
  try {
    await pipeline(response, createWriteStream(partial, { flags: "wx" }));
    await rename(partial, destination);
  } catch (cause) {
    signal?.throwIfAborted();
    if ((cause as NodeJS.ErrnoException).code !== "ECONNRESET") throw cause;
    throw new DeskboxError({ code: "unreachable", message: "the answer was cut short" });
  } finally {
    await rm(partial, { force: true });
  }
}

export class Client extends ClientApi<OwnSession> {
  protected readonly transport: Transport<OwnSession>;

  constructor(options: ClientOptions = {}) {
    super();
    this.transport = new Transport(options, (info) => new OwnSession(this.transport, info));
  }

  /** A session that exists already. This sends nothing. */
  session(id: string): Session {
    return new Session(this.transport, id);
  }

  /** Those of every session that the token may see, from now on. */
  events(options: Options = {}): Promise<Events<t.Event | t.FleetEvent>> {
    return openEvents(this.transport, "/v1/events", undefined, options);
  }

  /** For a route that is newer than this client. */
  request(verb: string, path: string, more: Options & Pick<Request, "query" | "body"> = {}) {
    return this.transport.json<any>({ verb, path, ...more, safe: verb === "GET" }, more);
  }

  /** Streams the answer of a GET, such as a replay's export, to a file. */
  async save(path: string, destination: string, query: object = {}, options: Options = {}) {
    const request = { verb: "GET", path, query, safe: true };
    await save((await this.transport.send(request, options, true)).response, destination, options);
  }
}

/** One desktop. Paths in it start from /home/user. */
export class Session extends SessionApi<OwnSession> {
  protected readonly path: string;

  constructor(
    protected readonly transport: Transport<OwnSession>,
    readonly id: string,
  ) {
    super();
    this.path = `/v1/sessions/${part(id)}`;
  }

  /** For a method or a field that is newer than this client. */
  call(method: string, params: object = {}, options: KeyedOptions = {}): Promise<any> {
    const path = `${this.path}/${part(method)}`;
    return this.transport.json({ verb: "POST", path, body: params, keyed: true }, options);
  }

  /** Those after that `seq`, until the session ends. They resume if the connection breaks. */
  events(options: Options & { after?: number } = {}): Promise<Events> {
    return openEvents(this.transport, `${this.path}/control`, options.after ?? 0, options);
  }

  async readFile(path: string, options: Options = {}): Promise<Buffer> {
    return (await this.#get(path, "file", false, options)).body;
  }

  async listFolder(path = ".", options: Options = {}): Promise<t.Folder> {
    return (await json((await this.#get(path, "folder", true, options)).response)) as t.Folder;
  }

  /** Streams a file to this machine. `destination` changes only once it is whole. */
  async downloadFile(path: string, destination: string, options: Options = {}): Promise<void> {
    await save((await this.#get(path, "file", true, options)).response, destination, options);
  }

  /** All or nothing. */
  writeFile(path: string, data: Uint8Array | string, options: WriteOptions = {}) {
    const bytes = Buffer.from(data);
    return this.#put(path, { length: bytes.length, open: () => Readable.from([bytes]) }, options);
  }

  /** The same, streamed from a file on this machine. */
  async uploadFile(path: string, source: string, options: WriteOptions = {}) {
    const facts = await stat(source);
    if (!facts.isFile()) throw new TypeError(`${source} is not a file`);
    return this.#put(path, { length: facts.size, open: () => createReadStream(source) }, options);
  }

  async #get(path: string, kind: "file" | "folder", stream: boolean, options: Options) {
    const request = { verb: "GET", path: `${this.path}/files`, query: { path }, safe: true };
    const answer = await this.transport.send(request, options, stream);
    expectKind(answer.response, kind, path);
    return answer;
  }

  #put(path: string, content: Request["content"], options: WriteOptions): Promise<t.WrittenFile> {
    const query = { path, mode: options.mode };
    return this.transport.json(
      { verb: "PUT", path: `${this.path}/files`, query, content },
      options,
    );
  }
}

/** A session that this client made. With `await using`, it ends with its block. */
export class OwnSession extends Session implements AsyncDisposable {
  readonly viewUrl: string;
  readonly cdpUrl: string;

  constructor(
    transport: Transport<OwnSession>,
    readonly info: t.NewSession,
  ) {
    super(transport, info.id);
    this.viewUrl = info.view_url;
    this.cdpUrl = info.cdp_url;
  }

  /** Nobody sees the ended session's description, so a volume that was not saved throws. */
  async [Symbol.asyncDispose](): Promise<void> {
    const message = ((await this.end()).volumes ?? [])
      .filter(({ save }) => save && !save.saved)
      .map(({ name, save }) => `the volume "${name}" was not saved: ${save?.error}`)
      .join("; ");
    if (message) throw new DeskboxError({ code: "internal", message, performed: "partly" });
  }
}
