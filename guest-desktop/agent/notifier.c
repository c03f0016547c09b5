#include "guest-desktop/agent/notifier.h"

#include "common/file.h"
#include "common/json.h"
#include "common/limits.h"
#include "common/text.h"
#include "guest-desktop/agent/path.h"

#include <errno.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#define EVENTS                                                                                    \
    (IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_MOVE_SELF | \
     IN_ONLYDIR | IN_EXCL_UNLINK)

static bool overflowed(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, NOTIFIER_OVERFLOW);
}

static void add_change(struct notifier *notifier, const char *type, const char *name)
{
    json_array_append_new(notifier->changes,
                          json_pack("{ss so}", "type", type, "name", json_escaped_text(name)));
}

static bool add_folder(struct notifier *notifier, const char *prefix, bool report,
                       struct error *err);

/* What a new folder held before it was watched has had no events, so `report` makes them up. */
static bool add_contents(struct notifier *notifier, const char *path, const char *prefix,
                         bool report, struct error *err)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(path, &entries, path_is_listed, alphasort);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        AUTO_FREE struct dirent *entry = entries[i];
        if (!ok || path_draft_kind(entry->d_name) ||
            (!report && entry->d_type != DT_DIR && entry->d_type != DT_UNKNOWN))
            continue;
        AUTO_FREE char *name = xasprintf("%s%s", prefix, entry->d_name);
        AUTO_FREE char *full = xasprintf("%s/%s", notifier->path, name);
        AUTO_FREE char *inside = xasprintf("%s/", name);
        struct stat status;
        if (lstat(full, &status) < 0)
            continue;
        if (report)
            add_change(notifier, "created", name);
        if (report && S_ISREG(status.st_mode) && status.st_size > 0)
            add_change(notifier, "modified", name);
        if (json_array_size(notifier->changes) > LIMIT_WATCH_CHANGES)
            ok = overflowed(err);
        else if (S_ISDIR(status.st_mode))
            ok = add_folder(notifier, inside, report, err);
    }
    return ok;
}

static bool add_folder(struct notifier *notifier, const char *prefix, bool report,
                       struct error *err)
{
    AUTO_FREE char *path =
        *prefix ? xasprintf("%s/%s", notifier->path, prefix) : xstrdup(notifier->path);
    /* With a final slash, a link that has taken the folder's place would be followed. */
    if (*prefix)
        path[strlen(path) - 1] = '\0';
    if (json_object_size(notifier->folders) == LIMIT_WATCH_FOLDERS)
        return error_set(err, ERROR_TOO_LARGE, "a watch covers %d folders at most; watch fewer",
                         LIMIT_WATCH_FOLDERS);
    int descriptor = inotify_add_watch(notifier->fd, path, EVENTS | (*prefix ? IN_DONT_FOLLOW : 0));
    if (descriptor < 0 && errno == ENOSPC)
        return error_set(err, ERROR_TOO_LARGE,
                         "the kernel watches no more folders (fs.inotify.max_user_watches)");
    if (descriptor < 0) {
        bool gone_or_closed = errno == ENOENT || errno == ENOTDIR || errno == EACCES;
        return (*prefix && gone_or_closed) || path_error(err, "watch", path);
    }
    AUTO_FREE char *key = xasprintf("%d", descriptor);
    if (text_equal(json_get_string(notifier->folders, key, NULL), prefix))
        return true;
    json_object_set_new(notifier->folders, key, json_string_nocheck(prefix));
    if (!*prefix)
        notifier->top = descriptor;
    return !notifier->recursive || add_contents(notifier, path, prefix, report, err);
}

static void remove_folders(struct notifier *notifier, const char *prefix)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(notifier->folders, next, key, value) {
        uint64_t descriptor;
        if (text_after(json_string_value(value), prefix) &&
            text_to_unsigned(key, INT32_MAX, &descriptor)) {
            inotify_rm_watch(notifier->fd, (int)descriptor);
            json_object_del(notifier->folders, key);
        }
    }
}

bool notifier_start(struct notifier *notifier, struct error *err)
{
    notifier->folders = json_object();
    notifier->changes = json_array();
    return add_folder(notifier, "", false, err);
}

/* `edit` and `patch` take an old file out of the way under a draft's name. */
static void undo_move(struct notifier *notifier)
{
    size_t count = json_array_size(notifier->changes);
    json_t *last = json_array_get(notifier->changes, count - 1);
    const json_t *before = json_array_get(notifier->changes, count - 2);
    if (!text_equal(json_get_string(last, "type", NULL), "moved"))
        return;
    if (notifier->replaced &&
        json_equal(json_object_get(before, "name"), json_object_get(last, "name")))
        json_array_remove(notifier->changes, count - 1);
    else
        json_object_set_new(last, "type", json_string("deleted"));
}

/* The agent's own writes go through a draft. They are told as the writes that they stand for. */
static void add_changes(struct notifier *notifier, const struct inotify_event *event,
                        const char *name, enum path_draft draft)
{
    uint32_t mask = event->mask;
    bool arrives = mask & IN_MOVED_TO && event->cookie == notifier->cookie;
    enum path_draft was = arrives ? notifier->renamed : PATH_NO_DRAFT;
    if (draft && arrives && !was)
        undo_move(notifier);
    if (mask & IN_MOVED_FROM) {
        notifier->cookie = event->cookie;
        notifier->renamed = draft;
    } else {
        notifier->replaced = was == PATH_DRAFT_OF_OLD;
    }
    if (draft)
        return;
    if (mask & (IN_CREATE | IN_MOVED_TO) && was != PATH_DRAFT_OF_OLD)
        add_change(notifier, "created", name);
    if (mask & IN_MODIFY || was)
        add_change(notifier, "modified", name);
    if (mask & IN_ATTRIB)
        add_change(notifier, "attributes", name);
    if (mask & IN_MOVED_FROM)
        add_change(notifier, "moved", name);
    if (mask & IN_DELETE)
        add_change(notifier, "deleted", name);
}

static bool read_event(struct notifier *notifier, const struct inotify_event *event,
                       const char *file, struct error *err)
{
    if (event->mask & IN_Q_OVERFLOW)
        return overflowed(err);
    if (event->wd == notifier->top && event->mask & (IN_IGNORED | IN_MOVE_SELF))
        return error_set(err, ERROR_CONFLICT, "the watched folder was deleted or moved");
    AUTO_FREE char *key = xasprintf("%d", event->wd);
    if (event->mask & IN_IGNORED)
        json_object_del(notifier->folders, key);
    const char *prefix = json_get_string(notifier->folders, key, NULL);
    if (!prefix || event->len == 0)
        return true;
    AUTO_FREE char *name = xasprintf("%s%s", prefix, file);
    add_changes(notifier, event, name, path_draft_kind(file));
    if (!notifier->recursive || !(event->mask & IN_ISDIR))
        return true;
    AUTO_FREE char *inside = xasprintf("%s/", name);
    if (event->mask & IN_MOVED_FROM)
        remove_folders(notifier, inside);
    /* New permissions may open a folder that was closed. */
    return !(event->mask & (IN_CREATE | IN_MOVED_TO | IN_ATTRIB)) ||
           add_folder(notifier, inside, true, err);
}

bool notifier_read(struct notifier *notifier, struct buffer *events, struct error *err)
{
    bool ok = true;
    while (ok && events->length > 0) {
        struct inotify_event event;
        memcpy(&event, events->data, sizeof(event));
        ok = read_event(notifier, &event, (const char *)events->data + sizeof(event), err);
        buffer_consume(events, sizeof(event) + event.len);
    }
    return ok;
}

void notifier_free(struct notifier *notifier)
{
    free(notifier->path);
    json_decref(notifier->folders);
    json_decref(notifier->changes);
}
