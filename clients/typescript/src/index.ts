export { Client, OwnSession, Session } from "./client.js";
export { DeskboxError } from "./error.js";
export type { Events } from "./events.js";
export type { ClientOptions, KeyedOptions, Options } from "./transport.js";
export type * from "./types.js";
