/* The egress proxy with no guest, for tests/harness/proxy.py and the benchmark. It listens on two
 * loopback ports, one for each tag, and carries their connections over a real link.
 *
 * Usage: run_proxy FOLDER CONFIG_JSON. Commands come on stdin and reports go to stdout, one JSON
 * object to a line. Each command, even an empty one, is answered. It exits when stdin ends. */
#include "common/json.h"
#include "common/limits.h"
#include "common/pump.h"
#include "common/text.h"
#include "policy/document.h"
#include "policy/policy.h"
#include "server/daemon/images/root_ca.h"
#include "server/protocol/authority.h"
#include "server/worker/egress/proxy.h"

#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

struct port {
    struct tool *tool;
    const char *from;
    int fd;
    uv_poll_t poll;
};

struct tool {
    uv_loop_t loop;
    struct link *guest, *host;
    struct proxy *proxy;
    struct port ports[2];
    uv_poll_t commands;
    struct buffer line;
    json_t *questions; /* their addresses, by number; null once gone */
    const char *folder;
    unsigned files;
};

static void say(json_t *report)
{
    json_dumpf(report, stdout, JSON_COMPACT);
    puts("");
    fflush(stdout);
    json_decref(report);
}

static bool on_event(void *owner, const char *type, json_t *data)
{
    say(json_pack("{ss sO}", "type", type, "data", data));
    /* A stand-in for a full disk. */
    return !strstr(json_get_string(data, "url", ""), "/unrecordable");
}

static void *ask(void *owner, struct proxy_question *question, json_t *details, struct error *err)
{
    struct tool *tool = owner;
    json_array_append_new(tool->questions, json_integer((intptr_t)question));
    json_object_set_new(details, "id", json_integer(json_array_size(tool->questions)));
    on_event(tool, "ask", details);
    return (void *)json_array_size(tool->questions);
}

static void cancel(void *owner, void *ticket)
{
    struct tool *tool = owner;
    json_array_set_new(tool->questions, (size_t)ticket - 1, json_null());
    say(json_pack("{ss s{sI}}", "type", "cancel", "data", "id", (json_int_t)ticket));
}

static void *divert(void *owner, json_t *details, struct error *err)
{
    struct tool *tool = owner;
    AUTO_FREE char *path = xasprintf("%s/file-%u", tool->folder, ++tool->files);
    json_object_set_new(details, "path", json_string(path));
    on_event(tool, "divert", details);
    FILE *file = fopen(path, "we");
    if (!file)
        error_errno(err, "cannot create %s", path);
    return file;
}

static bool divert_write(void *owner, void *file, const void *data, size_t size, struct error *err)
{
    return fwrite(data, size, 1, file) == 1 || error_errno(err, "cannot write");
}

static void divert_end(void *owner, void *file, bool complete)
{
    fclose(file);
    say(json_pack("{ss s{sb}}", "type", "diverted", "data", "complete", complete));
}

static struct policy *read_policy(const json_t *message)
{
    const json_t *value = json_object_get(message, "policy");
    struct error problem = {.message = "no such policy"};
    struct policy *policy = json_is_string(value) ? policy_builtin(json_string_value(value))
                                                  : policy_parse(value, &problem);
    if (!policy)
        errx(1, "%s", problem.message);
    return policy;
}

static void obey(struct tool *tool, const json_t *command)
{
    struct error problem;
    if (json_object_get(command, "policy")) {
        AUTO_POLICY struct policy *policy = read_policy(command);
        if (!proxy_set_policy(tool->proxy, policy, json_object_get(command, "secrets"), &problem))
            errx(1, "%s", problem.message);
    } else if (json_object_get(command, "block_shell")) {
        proxy_block_shell(tool->proxy, json_get_boolean(command, "block_shell", false));
    } else if (json_object_get(command, "id")) {
        size_t index = (size_t)json_get_integer(command, "id", 0) - 1;
        intptr_t question = json_integer_value(json_array_get(tool->questions, index));
        if (!question)
            errx(1, "that question is gone");
        json_array_set_new(tool->questions, index, json_null());
        proxy_answer((void *)question, json_get_integer(command, "answer", PROXY_DENY),
                     json_get_string(command, "note", NULL));
    }
    say(json_pack("{ss s{}}", "type", "done", "data"));
}

static void on_commands(uv_poll_t *poll, int status, int events)
{
    struct tool *tool = poll->data;
    ssize_t count = read(STDIN_FILENO, buffer_reserve(&tool->line, BUFSIZ), BUFSIZ);
    if (count <= 0)
        return uv_stop(&tool->loop);
    tool->line.length += (size_t)count;
    if (text_ends_with(buffer_text(&tool->line), "\n")) {
        json_auto_t *command = json_loads(buffer_text(&tool->line), 0, NULL);
        buffer_clear(&tool->line);
        obey(tool, command);
    }
}

static void on_client(uv_poll_t *poll, int status, int events)
{
    static const struct stream_ops UNTIL_PUMPED = {0};
    struct port *port = poll->data;
    int fd = accept4(port->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    json_t *head = json_pack("{ss ss}", "op", "proxy", "from", port->from);
    pump_start(poll->loop, stream_open(port->tool->guest, head, &UNTIL_PUMPED, NULL), fd, NULL,
               NULL);
}

static int open_port(struct tool *tool, struct port *port, const char *from)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    *port =
        (struct port){tool, from, socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), {.data = port}};
    if (bind(port->fd, (void *)&address, sizeof(address)) < 0 || listen(port->fd, SOMAXCONN) < 0 ||
        getsockname(port->fd, (void *)&address, &(socklen_t){sizeof(address)}) < 0)
        err(1, "cannot listen");
    setsockopt(port->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    uv_poll_init(&tool->loop, &port->poll, port->fd);
    uv_poll_start(&port->poll, UV_READABLE, on_client);
    return ntohs(address.sin_port);
}

static void on_open(void *owner, struct stream *stream, json_t *head)
{
    proxy_accept(((struct tool *)owner)->proxy, stream, head);
}

static void on_down(void *owner, const struct error *problem)
{
    errx(1, "the link is down: %s", problem->message);
}

static void start(struct tool *tool, const json_t *settings)
{
    static const struct proxy_ops OPS = {on_event, ask, cancel, divert, divert_write, divert_end};
    static const struct link_ops LINK_OPS = {on_open, on_down};
    struct error problem;
    struct authority *root = root_ca_open(tool->folder, &problem);
    AUTO_FREE char *pem = root ? root_ca_issue(root, "test", 3600, &problem) : NULL;
    AUTO_POLICY struct policy *policy = read_policy(settings);
    struct proxy_config config = {
        .connections = LIMIT_EGRESS_CONNECTIONS,
        .policy = policy,
        .secrets = json_object_get(settings, "secrets"),
        .authority_pem = pem,
        .upstream_ca = json_get_string(settings, "upstream_ca", NULL),
        .upstream_proxy = json_get_string(settings, "upstream_proxy", NULL),
        .own_port = (uint16_t)json_get_integer(settings, "own_port", 0),
    };
    tool->proxy = pem ? proxy_new(&tool->loop, &config, &OPS, tool, &problem) : NULL;
    if (!tool->proxy)
        errx(1, "%s", problem.message);

    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        err(1, "cannot make a link");
    tool->host = link_new(&tool->loop, pair[0], LINK_DIALLER, &LINK_OPS, tool);
    tool->guest = link_new(&tool->loop, pair[1], LINK_ANSWERER, &LINK_OPS, tool);
    say(json_pack("{ss s{si si ss}}", "type", "ready", "data", "browser",
                  open_port(tool, &tool->ports[0], "browser"), "shell",
                  open_port(tool, &tool->ports[1], "shell"), "ca", root->certificate_pem));
    authority_free(root);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: run_proxy FOLDER CONFIG_JSON");
    signal(SIGPIPE, SIG_IGN);
    struct tool tool = {.folder = argv[1], .questions = json_array(), .commands.data = &tool};
    json_auto_t *settings = json_loads(argv[2], 0, NULL);
    uv_loop_init(&tool.loop);
    start(&tool, settings);
    uv_poll_init(&tool.loop, &tool.commands, STDIN_FILENO);
    uv_poll_start(&tool.commands, UV_READABLE, on_commands);
    uv_run(&tool.loop, UV_RUN_DEFAULT);

    proxy_free(tool.proxy);
    link_free(tool.host);
    link_free(tool.guest);
    uv_close((uv_handle_t *)&tool.commands, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(tool.ports); i++)
        uv_close((uv_handle_t *)&tool.ports[i].poll, NULL);
    uv_run(&tool.loop, UV_RUN_DEFAULT);
    json_decref(tool.questions);
    buffer_free(&tool.line);
    return uv_loop_close(&tool.loop) != 0;
}
