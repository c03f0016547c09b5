/* `prompt`: what a model should know about this session before it starts. It names no tool, since
 * each vendor and MCP have their own. */
#include "common/text.h"
#include "policy/policy.h"
#include "server/worker/call.h"
#include "server/worker/egress/proxy.h"
#include "server/worker/runs.h"

static void describe_computer(struct buffer *text, const struct policy *policy)
{
    buffer_append_text(text, "You are using a Linux desktop with Chromium, in a sandbox. Your home "
                             "is /home/user. Relative paths start there, or in the image's "
                             "working directory if it has one. Downloads arrive in "
                             "/home/user/Downloads, and files to upload belong in "
                             "/home/user/Uploads.\n");
    if (!policy_allows_shell(policy))
        buffer_append_text(text, "There is no shell: you can read files, but you cannot run "
                                 "commands or write files.\n");
    else
        buffer_printf(text,
                      "You can run commands, %s sudo. They have no terminal and no input, so use "
                      "their non-interactive options, and start a server with & at the end.\n",
                      policy_allows_sudo(policy) ? "with" : "without");
}

static void describe_volumes(struct buffer *text, const struct order *order)
{
    for (size_t i = 0; i < json_array_size(order->session.volumes); i++) {
        const json_t *mount = json_array_get(order->session.volumes, i);
        const json_t *saved = json_object_get(order->volumes, json_get_string(mount, "name", ""));
        buffer_printf(text, "%s holds files from earlier sessions",
                      json_get_string(mount, "path", ""));
        if (saved)
            buffer_printf(text,
                          ". Your changes there are kept for later ones, but only if it ends up "
                          "with less than %d MiB.\n",
                          (int)(json_get_integer(saved, "quota_bytes", 0) >> 20));
        else
            buffer_append_text(text, ", and no change to it is kept.\n");
    }
}

static void describe_approvals(struct buffer *text, const struct policy *policy)
{
    if (!policy_releases_all_downloads(policy))
        buffer_append_text(text, "A download may be held until a person releases it. You are told "
                                 "when it is, and again when it has arrived. Do not download it "
                                 "again or fetch it another way: say that it needs releasing, and "
                                 "wait or do something else.\n");
    const json_t *confirmed = policy_confirm_list(policy);
    for (size_t i = 0; i < json_array_size(confirmed); i++) {
        const char *method = json_string_value(json_array_get(confirmed, i));
        buffer_printf(text, "%s%s%s", i == 0 ? "A person must approve each of these: " : ", ",
                      text_equal(method, "exec") ? "a command or a change to a file" : method,
                      i + 1 == json_array_size(confirmed) ? ". The call waits meanwhile.\n" : "");
    }
    buffer_append_text(text, "A site may be blocked, or wait for a person's approval, which you "
                             "cannot give yourself. If it is waiting, wait and look again. If "
                             "something is blocked or denied, do not look for a way round: say "
                             "what you needed and why.\n"
                             "A person may take over at any time, and your actions are refused "
                             "until they hand back. Look at the screen again before you go on.\n");
}

void run_prompt(struct call *call)
{
    struct worker *worker = call->worker;
    AUTO_BUFFER struct buffer text = {0};
    describe_computer(&text, worker->policy);
    describe_volumes(&text, &worker->order);
    AUTO_FREE char *secrets = proxy_explain_secrets(worker->proxy);
    if (secrets)
        buffer_printf(&text,
                      "You never see a secret's value, and need not ask for it: its placeholder "
                      "is replaced on the way out. %s\n",
                      secrets);
    describe_approvals(&text, worker->policy);
    call_finish(call, json_pack("{so}", "text", json_lossy(text.data, text.length - 1)));
}
