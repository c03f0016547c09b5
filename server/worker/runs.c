#include "server/worker/runs.h"

#include "common/text.h"

/* Each method of server/protocol/methods.c has a row. */
/* clang-format off */
static const struct {
    const char *method;
    run_fn *run;
} RUNS[] = {
    {"screenshot", run_screenshot}, {"wait", run_wait}, {"click", run_pointer},
    {"move", run_pointer}, {"mouse_down", run_pointer}, {"mouse_up", run_pointer},
    {"drag", run_drag}, {"scroll", run_pointer}, {"type", run_type}, {"key", run_in_guest},
    {"key_down", run_in_guest}, {"key_up", run_in_guest}, {"navigate", run_navigate},
    {"page", run_page}, {"cursor", run_in_guest}, {"windows", run_in_guest},
    {"fill", run_fill}, {"select", run_select}, {"upload", run_upload},
    {"scroll_to", run_scroll_to}, {"read", run_read}, {"find", run_find},
    {"accessibility", run_accessibility}, {"clipboard_get", run_in_guest},
    {"clipboard_set", run_in_guest}, {"exec", run_exec}, {"process", run_process},
    {"tabs", run_tabs}, {"tab_open", run_tab_open}, {"tab_switch", run_tab_switch},
    {"tab_close", run_tab_close}, {"dialog", run_dialog}, {"console", run_console},
    {"network", run_network}, {"evaluate", run_evaluate},
    {"shell", run_shell}, {"view", run_view}, {"edit", run_edit}, {"patch", run_patch},
    {"prompt", run_prompt}, {"resize", run_resize},
    {"batch", run_batch}, {"anthropic", run_dialect}, {"openai", run_dialect},
    {"gemini", run_dialect}, {"request_help", run_request_help}, {"takeover", run_takeover},
    {"handback", run_handback}, {"pause", run_pause}, {"resume", run_resume}, {"reset", run_reset},
    {"snapshot", run_save}, {"fork", run_save}, {"extend", run_extend}, {"pty", run_terminal},
    {"file_share", run_file_share}, {"save_volumes", run_save_volumes},
    {"file_get", run_file_get}, {"file_put", run_file_put}, {"file_delete", run_file_op},
    {"file_stat", run_file_op}, {"file_list", run_file_op}, {"file_move", run_file_op},
    {"folder_create", run_file_op}, {"watch_open", run_watch_open}, {"watch_read", run_file_op},
    {"watch_close", run_file_op}, {"file_mode", run_file_op},
    {"file_upload", run_file_upload},
    {"port_open", run_port_open}, {"port_list", run_port_list}, {"port_revoke", run_port_revoke},
    {"view_share", run_view_share},
    {"firewall", run_firewall}, {"usage", run_usage},
    {"thumbnail", run_thumbnail}, {"cdp_version", run_cdp_version}, {"cdp_list", run_cdp_list},
    {"download_list", run_download_list}, {"download_release", run_download_release},
    {"download_reject", run_download_reject}, {"download_content", run_download_content},
    {"approval_decide", run_approval_decide}, {"approval_screen", run_approval_screen},
    {"approval_body", run_approval_body}, {"policy_get", run_policy_get}, {"policy_set", run_policy_set},
};
/* clang-format on */

run_fn *run_of(const struct method *method)
{
    for (size_t i = 0; i < ARRAY_SIZE(RUNS); i++)
        if (text_equal(RUNS[i].method, method->name))
            return RUNS[i].run;
    return NULL;
}
