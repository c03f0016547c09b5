// What the inbox reads of an approval and a download, beyond what other pages do.

import type * as api from "./api.js";

export interface Approval extends api.Approval {
  content_type?: string;
  content_encoding?: string;
  method_override?: string;
  controller?: string;
  decided_by?: string | null;
  note?: string | null;
  remembered?: boolean;
  reason?: string;
  failure?: string;
}

export interface Download extends api.Download {
  decided_by?: string;
}
