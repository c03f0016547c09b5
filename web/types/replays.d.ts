// What the list of replays and the player read, beyond api.d.ts.

import type { Actor, Hit, Replay } from "./api.js";

export interface Hold {
  time: string;
  actor: Actor;
  reason: string | null;
}

export interface MarkedHit extends Hit {
  time: string;
  /** The snippet in pieces, of which every second one matches. */
  pieces: string[];
}

export interface KeptReplay extends Replay {
  holds: Hold[];
  hits?: MarkedHit[];
  added_labels: Record<string, string>;
  score: number | null;
  scored_by: Actor | null;
  annotations: number;
}

export interface Annotation {
  seq: number;
  time: string;
  actor: Actor;
  labels: Record<string, string> | null;
  score: number | null;
  comment: string | null;
}

export interface Stretch {
  from_ms: number;
  to_ms: number;
}

/** Where a replay holds a text. */
export interface Findings {
  events: { seq: number; at_ms: number; type: string; part: boolean }[];
  screen: (Stretch & { cause: string })[];
  remains: ("description" | "actors" | "notes")[];
}
