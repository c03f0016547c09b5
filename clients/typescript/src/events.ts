// Events, from a WebSocket.

import { on, once } from "node:events";
import { buffer } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import WebSocket from "ws";

import { DeskboxError, failureIn } from "./error.js";
import { type Options, type Transport, backoffMs } from "./transport.js";
import type { Event } from "./types.js";

/** Beyond this many unread events, the socket is paused. */
const BACKLOG = 1000;

/**
 * An event of a type that is newer than this client comes like any other. Leaving a `for await`
 * loop closes the socket, as does `await using`.
 */
export interface Events<E = Event> extends AsyncIterable<E>, AsyncDisposable {
  close(): void;
}

class Connection {
  readonly socket: WebSocket;
  readonly messages: AsyncIterable<unknown[]>;
  /** Why it closed. */
  error = new DeskboxError({ code: "unreachable", message: "the events broke off" });

  constructor(transport: Transport<unknown>, url: URL) {
    const socket = (this.socket = new WebSocket(url, transport.connection));
    socket.on("error", () => {});
    socket.on("unexpected-response", async (_request, response) => {
      const failure = failureIn(await buffer(response).catch(() => Buffer.alloc(0)));
      if (failure) this.error = new DeskboxError(failure, response.statusCode);
      socket.terminate();
    });
    socket.on("close", (status, reason) => {
      const [code, ...message] = reason.toString().split(": ");
      if (status >= 4000)
        this.error = new DeskboxError({ code, message: message.join(": ") }, status - 4000);
    });
    const limits = { close: ["close"], highWaterMark: BACKLOG };
    this.messages = on(socket, "message", limits as object);
  }
}

/** `after` is for a session's events, which can resume. Elsewhere a new socket would hide a gap. */
export async function openEvents<E>(
  transport: Transport<unknown>,
  path: string,
  after: number | undefined,
  { signal }: Options,
): Promise<Events<E>> {
  let connection: Connection;
  let closed = false;
  let failures = 0;

  function close() {
    closed = true;
    connection.socket.terminate();
    signal?.removeEventListener("abort", close);
  }

  async function pauseOrThrow() {
    const passing = (connection.error.status ?? 500) >= 429;
    if (after === undefined || !passing || failures >= transport.retries) throw connection.error;
    await sleep(backoffMs(failures++), undefined, { signal });
  }

  async function connect() {
    while (!closed) {
      connection = new Connection(transport, transport.url(path, { after }));
      if (await once(connection.socket, "open").catch(() => false)) return;
      signal?.throwIfAborted();
      if (!closed) await pauseOrThrow();
    }
  }

  async function* received(): AsyncGenerator<unknown> {
    try {
      for await (const [data] of connection.messages) yield data;
    } catch {
      // The connection's `error` tells why.
    }
  }

  async function* read(): AsyncGenerator<E> {
    try {
      while (!closed) {
        for await (const data of received()) {
          if (closed) break;
          const message = JSON.parse(String(data));
          const event = after === undefined ? message : message.params;
          failures = 0;
          after = after === undefined ? undefined : event.seq;
          yield event;
          if (after !== undefined && event.type === "session.ended") return;
        }
        if (!closed) await pauseOrThrow().then(connect);
      }
      signal?.throwIfAborted();
    } finally {
      close();
    }
  }

  signal?.throwIfAborted();
  signal?.addEventListener("abort", close);
  await connect();
  return { close, [Symbol.asyncIterator]: read, [Symbol.asyncDispose]: async () => close() };
}
