// The objects of the public API that only the admin's pages read.

import type { Actor } from "./api.js";

export interface Rule {
  action: string;
  host: string;
  port?: number;
  from?: string;
  methods?: string[];
  path?: string;
  address?: string;
  inspect?: boolean;
  release?: boolean;
}

/** A policy as the server gives it, with every default spelled out. */
export interface Policy {
  egress: {
    default: string;
    rules: Rule[];
    proxy?: { url: string; user?: string; secret?: string };
  };
  downloads: { default: string; release: string[] };
  confirm: string[];
  secrets: string[];
  extensions?: string[];
  approval_timeout_s: number;
  shell: boolean;
  sudo: boolean;
  ports?: string;
}

export interface NamedPolicy {
  name: string;
  builtin: boolean;
  revision: string;
  policy: Policy;
}

export interface Extension {
  name: string;
  hash: string;
  title: string;
  version: string;
  permissions: string[];
  hosts: string[];
  approved_by: string;
}

export interface Problem {
  severity: "error" | "warning";
  line: number;
  field: string;
  message: string;
}

export interface Verdict {
  from: string;
  action: string;
  rule: string | null;
  inspected: boolean;
  address?: string;
  explanation: string;
}

export interface Report {
  valid: boolean;
  problems: Problem[];
  verdicts: Verdict[];
}

/** The data of an `egress.*` event. The guest chose its host, method and URL. */
export interface Attempt {
  from: string;
  host: string;
  port: number;
  method?: string;
  url?: string;
  rule?: string | null;
  message?: string;
}

export interface Secret {
  name: string;
  kind: "value" | "totp";
  placeholder: string;
  host: string;
  port: number;
  header?: string;
  path?: string;
  field?: string;
  typeable: boolean;
  proxy?: boolean;
}

export interface Token {
  id: string;
  role: string;
  roles?: string[];
  subject: string;
  project: string;
  session: string | null;
  policies?: string[];
  profiles?: string[];
  volumes?: string[];
  isolation?: string[];
  person?: { issuer: string; id: string; email?: string };
  shared_by?: string;
  parent?: string | null;
  created_by?: string;
  created_at: string;
  expires_at: string | null;
}

export interface FleetNode {
  name: string;
  state: "ready" | "unready" | "missing";
  address: string;
  room: boolean;
  sessions: number | null;
  version: string | null;
}

export interface LogEntry {
  time: string;
  type: string;
  actor: Actor | null;
  data: Record<string, any>;
}
