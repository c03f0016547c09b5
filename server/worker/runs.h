/* What the methods do. By the time one runs, its call has passed the gate and has been recorded.
 * Each ends its call, now or later, with call_finish() or call_fail(). */
#pragma once

#include "server/protocol/methods.h"

struct call;
typedef void run_fn(struct call *call);

/* NULL if the table in runs.c lacks the method. */
run_fn *run_of(const struct method *method);

/* Has the guest run the op of the same name. */
run_fn run_in_guest;

/* clang-format off */
run_fn run_pointer, run_drag;                                    /* run_input.c */
run_fn run_at_element, run_scroll_to;                            /* run_element.c */
run_fn run_fill, run_select, run_upload;                         /* run_element.c */
run_fn run_accessibility, run_read, run_find;                    /* run_read.c */
run_fn run_type;                                                 /* run_type.c */
run_fn run_screenshot, run_thumbnail, run_wait;                  /* run_screen.c */
run_fn run_resize;                                               /* screen_size.c */
run_fn run_exec, run_process, run_shell;                         /* run_exec.c */
run_fn run_file_get, run_file_put, run_file_op, run_watch_open;  /* run_files.c */
run_fn run_file_share;                                           /* run_file_share.c */
run_fn run_file_upload;                                          /* run_upload.c */
run_fn run_view;                                                 /* run_view.c */
run_fn run_edit, run_patch;                                      /* run_edit.c */
run_fn run_prompt;                                               /* run_prompt.c */
run_fn run_batch, run_dialect;                                   /* run_batch.c */
run_fn run_terminal;                                             /* terminal.c */
run_fn run_navigate, run_page, run_cdp_version, run_cdp_list;    /* browser.c */
run_fn run_tabs, run_tab_open, run_tab_switch, run_tab_close;    /* run_tabs.c */
run_fn run_dialog, run_console, run_network, run_evaluate;       /* run_tabs.c */
run_fn run_request_help, run_takeover, run_handback;             /* control.c */
run_fn run_pause, run_resume, run_reset, run_save;               /* lifecycle.c */
run_fn run_extend;                                               /* daemon_request.c */
run_fn run_download_list, run_download_content;                  /* quarantine.c */
run_fn run_download_release, run_download_reject;                /* quarantine.c */
run_fn run_approval_decide, run_approval_screen;                 /* approvals.c */
run_fn run_approval_body;                                        /* approvals.c */
run_fn run_port_open, run_port_list, run_port_revoke;            /* ports.c */
run_fn run_view_share;                                           /* shared_view.c */
run_fn run_policy_get, run_policy_set;                           /* egress.c */
run_fn run_firewall;                                             /* egress.c */
run_fn run_usage;                                                /* usage.c */
run_fn run_save_volumes;                                         /* volumes.c */
/* clang-format on */
