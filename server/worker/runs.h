/* What the methods do. By the time one runs, its call has been checked, allowed and recorded. Each
 * ends its call, now or later, with call_finish() or call_fail(). */
#pragma once

struct call;

/* run_input.c */
void run_in_guest(struct call *call); /* the guest's op of the same name */
void run_pointer(struct call *call);
void run_drag(struct call *call);
void run_type(struct call *call);
void run_accessibility(struct call *call);

/* run_screen.c */
void run_screenshot(struct call *call);
void run_thumbnail(struct call *call);
void run_wait(struct call *call);

/* run_exec.c, run_files.c and terminal.c */
void run_exec(struct call *call);
void run_process(struct call *call);
void run_file_get(struct call *call);
void run_file_put(struct call *call);
void run_terminal(struct call *call);

/* run_batch.c */
void run_batch(struct call *call);
void run_dialect(struct call *call);

/* browser.c */
void run_navigate(struct call *call);
void run_page(struct call *call);
void run_cdp_version(struct call *call);
void run_cdp_list(struct call *call);

/* control.c */
void run_request_help(struct call *call);
void run_takeover(struct call *call);
void run_handback(struct call *call);

/* lifecycle.c and petitions.c */
void run_pause(struct call *call);
void run_resume(struct call *call);
void run_reset(struct call *call);
void run_save(struct call *call); /* snapshot and fork */
void run_extend(struct call *call);

/* quarantine.c */
void run_download_list(struct call *call);
void run_download_release(struct call *call);
void run_download_reject(struct call *call);
void run_download_content(struct call *call);

/* approvals.c */
void run_approval_decide(struct call *call);
void run_approval_screen(struct call *call);

/* egress.c */
void run_policy_get(struct call *call);
void run_policy_set(struct call *call);
