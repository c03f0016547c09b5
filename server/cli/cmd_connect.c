/* deskbox connect: its options, the command that it runs, and its life. connect.h has the rest. */
#include "server/cli/commands.h"

#include "common/log.h"
#include "common/text.h"
#include "common/thread_pool.h"
#include "server/cli/connect.h"
#include "server/cli/flags.h"
#include "server/cli/output.h"
#include "server/cli/upstream.h"
#include "server/daemon/sessions/sessions.h"

#include <unistd.h>

#define OPTIONS_MAX 64
#define PLACEHOLDER "{cdp}"
#define DEVTOOLS_MCP "chrome-devtools-mcp"
#define EXIT_NOT_RUN 127
#define EXIT_SIGNAL_BASE 128

static const int SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};
static const char *const ADDRESS_VARIABLES[] = {"DESKBOX_CDP_URL", "PLAYWRIGHT_MCP_CDP_ENDPOINT",
                                                "AGENT_BROWSER_CDP"};

static const struct field OWN_OPTIONS[] = {
    {"session", FIELD_TEXT, "Use this session, and leave it running", .min = 1, NAME_SIZE - 1},
    {"port", FIELD_INTEGER, "Listen on this port, at an address that never changes", .min = 1,
     UINT16_MAX},
    {"downloads", FIELD_TEXT, "The folder for a tool that names none; ~/Downloads by default",
     .min = 1, PATH_MAX},
};

struct run {
    struct bridge bridge;
    uv_signal_t signals[ARRAY_SIZE(SIGNALS)];
    uv_process_t command;
    bool has_command;
    int status;
};

static const struct field *make_options(void)
{
    static struct field options[OPTIONS_MAX];
    memcpy(options, OWN_OPTIONS, sizeof(OWN_OPTIONS));
    for (size_t i = 0; SESSION_FIELDS[i].name; i++)
        options[ARRAY_SIZE(OWN_OPTIONS) + i] = SESSION_FIELDS[i];
    return options;
}

/* The command */

static void on_command_exit(uv_process_t *command, int64_t status, int signal)
{
    struct run *run = command->data;
    if (!run->bridge.used)
        log_warning("the command never connected, so any browser that it used was not Deskbox's. "
                    "Give it the address with " PLACEHOLDER ", or have it read DESKBOX_CDP_URL");
    run->status = signal ? EXIT_SIGNAL_BASE + signal : (int)status;
    uv_stop(command->loop);
}

/* A terminal sends Ctrl-C to the command too, which may well carry on. */
static void on_signal(uv_signal_t *handle, int signal)
{
    struct run *run = handle->data;
    if (!run->has_command)
        uv_stop(handle->loop);
    else if (signal != SIGINT || tcgetpgrp(STDIN_FILENO) != getpgrp())
        uv_process_kill(&run->command, signal);
}

static char *with_address(const char *argument, const char *address)
{
    const char *at = strstr(argument, PLACEHOLDER);
    return at ? xasprintf("%.*s%s%s", (int)(at - argument), argument, address,
                          at + strlen(PLACEHOLDER))
              : xstrdup(argument);
}

/* This tool reads no variable. Without the address it would start a browser on this machine, which
 * its user would take for the session's. */
static bool check_command(const struct bridge *bridge, char **words, struct error *err)
{
    bool needs_address = false, has_address = false;
    for (; *words; words++) {
        const char *rest = text_after(basename(*words), DEVTOOLS_MCP);
        AUTO_FREE char *port = xasprintf(":%d", bridge->port);
        needs_address |= rest && (!*rest || *rest == '@');
        has_address |= strstr(*words, PLACEHOLDER) || (bridge->port && strstr(*words, port));
    }
    return has_address || !needs_address ||
           error_set(err, ERROR_BAD_REQUEST,
                     DEVTOOLS_MCP " would start a browser on this machine; add "
                                  "--wsEndpoint=" PLACEHOLDER);
}

/* The command does not get the user's token, with which it might release its own downloads. */
static char **command_environment(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **kept = xcalloc(count + 1, sizeof(*kept)), **next = kept;
    for (size_t i = 0; i < count; i++)
        if (!text_after(environ[i], "DESKBOX_TOKEN="))
            *next++ = environ[i];
    return kept;
}

static void start_command(struct run *run, char **words, const char *address)
{
    for (size_t i = 0; i < ARRAY_SIZE(ADDRESS_VARIABLES); i++)
        setenv(ADDRESS_VARIABLES[i], address, true);
    size_t count = 0;
    while (words[count])
        count++;
    AUTO_FREE char **arguments = xcalloc(count + 1, sizeof(*arguments));
    for (size_t i = 0; i < count; i++)
        arguments[i] = with_address(words[i], address);
    AUTO_FREE char **environment = command_environment();
    uv_stdio_container_t stdio[] = {{UV_INHERIT_FD, .data.fd = STDIN_FILENO},
                                    {UV_INHERIT_FD, .data.fd = STDOUT_FILENO},
                                    {UV_INHERIT_FD, .data.fd = STDERR_FILENO}};
    uv_process_options_t options = {on_command_exit,
                                    arguments[0],
                                    arguments,
                                    environment,
                                    .stdio_count = ARRAY_SIZE(stdio),
                                    stdio};
    int failure = uv_spawn(run->bridge.loop, &run->command, &options);
    run->command.data = run;
    run->has_command = true;
    if (failure) {
        log_error("cannot run %s: %s", words[0], uv_strerror(failure));
        run->status = EXIT_NOT_RUN;
    }
    for (size_t i = 0; i < count; i++)
        free(arguments[i]);
}

/* The bridge's life */

static bool read_options(struct bridge *bridge, json_t *options, struct error *err)
{
    bridge->port = (int)json_get_integer(options, "port", 0);
    json_auto_t *create = json_copy(options);
    for (size_t i = 0; i < ARRAY_SIZE(OWN_OPTIONS); i++)
        json_object_del(create, OWN_OPTIONS[i].name);
    const char *id = json_get_string(options, "session", NULL);
    if (id && json_object_size(create) > 0) {
        AUTO_FREE char *flag = flags_spell(json_object_iter_key(json_object_iter(create)));
        return error_set(err, ERROR_BAD_REQUEST, "%s is for a new session, not with --session",
                         flag);
    }
    AUTO_FREE char *token = client_token(err);
    if (!token)
        return false;
    if (id) {
        text_copy(bridge->session.id, sizeof(bridge->session.id), id);
        text_copy(bridge->session.token, sizeof(bridge->session.token), token);
    } else {
        bridge->create = STEAL(create);
    }
    return true;
}

/* An MCP client starts its servers long before it needs a browser, if it ever does. So for a
 * command this only checks the token, and the first connection starts the session. */
static bool reach_server(struct bridge *bridge, bool has_command, struct error *err)
{
    json_auto_t *answer = has_command && bridge->create
                              ? client_call("GET", "/v1/info", NULL, err)
                              : task_find_session(&(struct task){bridge}, err);
    AUTO_FREE char *server = client_url();
    if (answer && !bridge->create)
        log_info("watch session %s at %s/console/#session=%s", bridge->session.id, server,
                 bridge->session.id);
    return answer;
}

static void serve(struct run *run, char **command, bool as_json)
{
    struct bridge *bridge = &run->bridge;
    struct error err;
    if (!bridge_listen(bridge, &err) || !upstreams_open(&bridge->upstreams, bridge->loop, &err)) {
        run->status = output_local_error(&err);
        return;
    }
    if (!reach_server(bridge, *command, &err)) {
        run->status = output_error(&err);
        return;
    }
    AUTO_FREE char *address = bridge_address(bridge);
    if (*command)
        start_command(run, command, address);
    else if (as_json)
        printf("{\"cdp_url\": \"%s\", \"session\": \"%s\"}\n", address, bridge->session.id);
    else
        puts(address);
    fflush(stdout);
    if (run->status == EXIT_SUCCESS)
        uv_run(bridge->loop, UV_RUN_DEFAULT);
}

static void start(struct run *run)
{
    struct bridge *bridge = &run->bridge;
    signal(SIGPIPE, SIG_IGN);
    bridge->saved = json_object();
    for (size_t i = 0; i < LANE_COUNT; i++)
        bridge->lanes[i] = thread_pool_new(1);
    for (size_t i = 0; i < ARRAY_SIZE(SIGNALS); i++) {
        run->signals[i].data = run;
        uv_signal_init(bridge->loop, &run->signals[i]);
        uv_signal_start(&run->signals[i], on_signal, SIGNALS[i]);
    }
}

static void stop(struct run *run)
{
    struct bridge *bridge = &run->bridge;
    bridge->stopping = true;
    for (size_t i = 0; i < ARRAY_SIZE(SIGNALS); i++)
        uv_close((uv_handle_t *)&run->signals[i], NULL);
    if (run->has_command)
        uv_close((uv_handle_t *)&run->command, NULL);
    http_close(&bridge->http);
    upstreams_close(&bridge->upstreams);
    uv_run(bridge->loop, UV_RUN_DEFAULT);

    http_free(&bridge->http);
    upstreams_close(&bridge->upstreams);
    for (size_t i = 0; i < LANE_COUNT; i++)
        thread_pool_free(bridge->lanes[i]);
    bridge_end_session(bridge);
    json_decref(bridge->create);
    json_decref(bridge->saved);
    uv_run(bridge->loop, UV_RUN_DEFAULT); /* which frees the last handles */
}

/* An MCP client's configuration has no shell to expand a tilde. The caller frees it. */
static char *downloads_folder(const json_t *options)
{
    const char *folder = json_get_string(options, "downloads", "~/Downloads");
    bool in_home = text_equal(folder, "~") || text_after(folder, "~/");
    return in_home ? xasprintf("%s%s", getenv("HOME") ?: ".", folder + 1) : xstrdup(folder);
}

static int run_bridge(json_t *options, char **arguments, bool as_json)
{
    AUTO_FREE char *downloads = downloads_folder(options);
    struct run run = {.bridge = {uv_default_loop(), .downloads = downloads}};
    struct error err;
    if (!read_options(&run.bridge, options, &err) || !check_command(&run.bridge, arguments, &err)) {
        json_decref(run.bridge.create);
        return output_error(&err);
    }
    start(&run);
    serve(&run, arguments, as_json);
    stop(&run);
    return run.status;
}

static const struct verb VERBS[] = {
    {"", "[COMMAND...]", .run = run_bridge,
     .example = "deskbox connect --policy web -- npx @playwright/mcp",
     .details =
         "It gives CDP tools an address on this machine, saves their released downloads here, and "
         "uploads the local files that they name. It starts a session with the options from "
         "--isolation on, and ends it when it stops.\n"
         "Without a command it prints the address and runs until it is interrupted. A command gets "
         "the address in place of " PLACEHOLDER ", and as DESKBOX_CDP_URL, "
         "PLAYWRIGHT_MCP_CDP_ENDPOINT and AGENT_BROWSER_CDP. It does not get DESKBOX_TOKEN. The "
         "session then starts with the first connection, and the exit status is the command's.",
     .make_options = make_options},
    {0},
};

const struct command CONNECT_COMMAND = {
    "connect", "Lets CDP tools use a session's browser, with their files", VERBS};
