// The parts of the public API's objects that the console reads.

export interface Identity {
  id: string;
  role: "agent" | "viewer" | "operator" | "auditor" | "admin";
  subject: string | null;
  project: string | null;
  session: string | null;
  roles?: Identity["role"][];
  policies?: string[];
  shared_by?: string;
  expires_at?: string | null;
  person?: { issuer: string; id: string; email?: string; projects: string[] };
}

export interface Actor {
  kind: string;
  subject?: string | null;
  token_id?: string | null;
  role?: string;
}

export interface Controller extends Actor {
  since: string;
  private: boolean;
}

export interface HelpRequest {
  message: string;
  since: string;
}

/** An event of a session, at which a snapshot or a fork copied it. */
export interface Moment {
  session: string;
  seq: number;
}

export interface Snapshot extends Moment {
  id: string;
  name: string | null;
  subject: string;
  isolation: string;
  bytes: number;
  created_at: string;
}

export interface Profile {
  name: string;
  bytes: number;
  saved_at: string;
  policy?: string | null;
  sessions: { id: string; read_only: boolean }[];
}

export interface Volume {
  name: string;
  bytes: number;
  quota_bytes: number;
  saved_at: string | null;
  policy?: string | null;
  failure: { session: string; time: string; error: string } | null;
  sessions: { id: string; path: string; read_only: boolean }[];
}

export interface AttachedVolume {
  name: string;
  path: string;
  read_only: boolean;
  save: { saved: boolean; error?: string } | null;
}

export interface Port {
  id: string;
  port: number;
  protocol: "http" | "tcp" | "view";
  by_host?: boolean;
  url: string | null;
  subject: string | null;
  expires_at: string;
}

export interface Session {
  id: string;
  state: string;
  isolation: string;
  width: number;
  height: number;
  controller: Controller;
  labels: Record<string, string> | null;
  subject: string | null;
  policy: unknown;
  created_at: string;
  expires_at: string;
  idle_timeout_s: number;
  expiring?: { cause: string; ends_at: string } | null;
  on_disk?: boolean;
  on_idle?: "end" | "sleep";
  asleep?: { since: string; ttl_s: number } | null;
  slept_s?: number;
  sleep_error?: string | null;
  image?: string | null;
  volumes?: AttachedVolume[];
  parent?: Moment | null;
  profile?: string | null;
  profile_read_only?: boolean;
  profile_save?: { saved: boolean; error?: string } | null;
  timezone?: string | null;
  locale?: string | null;
  end_reason?: string | null;
  seq?: number;
  page?: { url: string; title: string } | null;
  waiting?: { approvals: number; downloads: number; help: HelpRequest | null };
}

export interface Approval {
  id: string;
  session: string;
  state: string;
  kind: "site" | "request" | "method" | "safety";
  from?: string;
  host?: string;
  port?: number;
  method?: string;
  url?: string;
  body?: string;
  body_size?: number;
  body_truncated?: boolean;
  body_sha256?: string;
  params?: unknown;
  element?: unknown;
  message?: string;
  rememberable: boolean;
  created_at: string;
  expires_at: string;
}

export interface Download {
  id: string;
  name: string;
  url: string | null;
  size: number;
  sha256: string;
  type: string;
  declared_type: string | null;
  state: string;
  path: string | null;
  scan: string | null;
  reason: string | null;
  kept_until?: string | null;
}

export interface SessionEvent {
  session?: string;
  seq: number;
  time: string;
  type: string;
  actor: Actor | null;
  data: any;
}

export interface ReplayEvent extends SessionEvent {
  at_ms: number;
  erased?: boolean;
}

export interface Hit {
  seq: number;
  at_ms: number;
  type: string;
  actor: Actor | null;
  snippet: string;
}

export interface Replay {
  id: string;
  subject: string | null;
  labels: Record<string, string> | null;
  isolation: string;
  width: number;
  height: number;
  state: "recording" | "sealed" | "recovered" | "damaged";
  problem?: string;
  started_at: string;
  duration_ms: number;
  events: number;
  size: number;
  holds: { actor: Actor; reason: string | null }[];
  hits?: Hit[];
  more_hits?: boolean;
}
