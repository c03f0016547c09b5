import type { ErrorCode, Failure, Notice } from "./types.js";

export class DeskboxError extends Error {
  override readonly name = "DeskboxError";
  /** `unreachable` means that no answer came from Deskbox. A newer server may have more codes. */
  readonly code: ErrorCode | "unreachable" | (string & {});
  /** Whether the call took effect. */
  readonly performed: "no" | "partly" | "unknown" | (string & {});
  readonly notices: Notice[];

  constructor(
    failure: Failure,
    readonly status?: number,
    /** In seconds. */
    readonly retryAfter?: number,
  ) {
    super(`${failure.code}: ${failure.message}`);
    this.code = failure.code;
    this.performed = failure.performed ?? "no";
    this.notices = failure.notices ?? [];
  }
}

/** The error in the body of a refusal, if that came from Deskbox. */
export function failureIn(body: Buffer): Failure | undefined {
  try {
    const { error } = JSON.parse(body.toString());
    return typeof error.code === "string" ? error : undefined;
  } catch {
    return undefined;
  }
}
