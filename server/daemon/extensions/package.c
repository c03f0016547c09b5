#include "server/daemon/extensions/package.h"

#include "common/text.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>

#define PIECE (64 * KIB)

DEFINE_CLEANUP(struct archive, archive_free)
DEFINE_CLEANUP(struct archive_entry, archive_entry_free)

/* libarchive converts names to the thread's locale, and can keep all of them only in UTF-8. */
static locale_t locale_enter_utf8(void)
{
    return uselocale(newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0));
}

static void locale_leave(locale_t *previous)
{
    locale_t left = uselocale(*previous);
    if (left != *previous)
        freelocale(left);
}

static bool archive_failed(struct archive *archive, struct error *err)
{
    return error_set(err, ERROR_BAD_REQUEST, "it cannot be read as a zip file: %s",
                     archive_error_string(archive) ?: "it is damaged");
}

bool package_ignores(const char *path)
{
    static const char *const IGNORED[] = {"__MACOSX", ".DS_Store", ".git", "_metadata"};
    for (size_t length; *path; path += length + (path[length] == '/')) {
        length = strcspn(path, "/");
        for (size_t i = 0; i < ARRAY_SIZE(IGNORED); i++)
            if (length == strlen(IGNORED[i]) && memcmp(path, IGNORED[i], length) == 0)
                return true;
    }
    return false;
}

static bool check_path(const char *path, struct error *err)
{
    AUTO_FREE char *printable = xstrdup(path), *enclosed = xasprintf("/%s/", path);
    text_make_printable(printable);
    if (!text_equal(printable, path) || strpbrk(path, "\\\t\n") ||
        strlen(path) > EXTENSION_PATH_MAX)
        return error_set(err, ERROR_BAD_REQUEST,
                         "the path \"%.*s\" must be at most %d bytes of printable UTF-8, with no "
                         "backslash",
                         (int)text_fitting(printable, 100), printable, EXTENSION_PATH_MAX);
    return !(strstr(enclosed, "//") || strstr(enclosed, "/../") || strstr(enclosed, "/./")) ||
           error_set(err, ERROR_BAD_REQUEST, "the path \"%s\" does not stay inside the extension",
                     path);
}

static bool refuse_size(struct error *err)
{
    return error_set(err, ERROR_TOO_LARGE, "an extension may have %d files and %d MiB at most",
                     EXTENSION_FILES_MAX, (int)(EXTENSION_BYTES_MAX / MIB));
}

bool package_add(struct package *package, const char *path, struct buffer *content,
                 struct error *err)
{
    if (!check_path(path, err))
        return false;
    if (package->count == EXTENSION_FILES_MAX ||
        content->length > EXTENSION_BYTES_MAX - package->bytes)
        return refuse_size(err);
    if (!package->files)
        package->files = xcalloc(EXTENSION_FILES_MAX, sizeof(*package->files));
    package->files[package->count++] = (struct package_file){xstrdup(path), *content};
    package->bytes += content->length;
    *content = (struct buffer){0};
    return true;
}

void package_clear(struct package *package)
{
    for (size_t i = 0; i < package->count; i++) {
        free(package->files[i].path);
        buffer_free(&package->files[i].content);
    }
    free(package->files);
    *package = (struct package){0};
}

/* Reading */

/* The size that an entry declares counts for nothing. */
static bool read_content(struct archive *archive, size_t limit, struct buffer *content,
                         struct error *err)
{
    uint8_t piece[PIECE];
    for (la_ssize_t got; (got = archive_read_data(archive, piece, sizeof(piece))) != 0;) {
        if (got < 0)
            return archive_failed(archive, err);
        if (!buffer_append_within(content, piece, (size_t)got, limit))
            return refuse_size(err);
    }
    return true;
}

static bool read_entry(struct package *package, struct archive *archive,
                       struct archive_entry *entry, struct error *err)
{
    const char *name = archive_entry_pathname(entry) ?: "";
    const char *path = text_after(name, "./") ?: name;
    if (archive_entry_filetype(entry) == AE_IFDIR || package_ignores(path))
        return true;
    if (!check_path(path, err))
        return false;
    if (archive_entry_filetype(entry) != AE_IFREG)
        return error_set(err, ERROR_BAD_REQUEST, "\"%s\" is a link, or otherwise no plain file",
                         path);
    AUTO_BUFFER struct buffer content = {0};
    return read_content(archive, EXTENSION_BYTES_MAX - package->bytes, &content, err) &&
           package_add(package, path, &content, err);
}

static int compare_files(const void *a, const void *b)
{
    return strcmp(((const struct package_file *)a)->path, ((const struct package_file *)b)->path);
}

/* The files are sorted, so the first and the last tell whether all are in one folder. */
static bool strip_folder(struct package *package)
{
    const char *first = package->files[0].path, *slash = strchr(first, '/');
    size_t length = slash ? (size_t)(slash + 1 - first) : 0;
    if (!slash || strncmp(first, package->files[package->count - 1].path, length) != 0)
        return false;
    for (size_t i = 0; i < package->count; i++) {
        char *path = package->files[i].path;
        memmove(path, path + length, strlen(path + length) + 1);
    }
    return true;
}

static bool check_distinct(const struct package *package, struct error *err)
{
    for (size_t i = 0; i < package->count; i++) {
        AUTO_FREE char *path = xstrdup(package->files[i].path);
        bool clashes = i > 0 && text_equal(path, package->files[i - 1].path);
        for (char *slash; !clashes && (slash = strrchr(path, '/'));) {
            *slash = '\0';
            clashes = package_find(package, path);
        }
        if (clashes)
            return error_set(err, ERROR_BAD_REQUEST, "it has \"%s\" twice", path);
    }
    return true;
}

bool package_read(struct package *package, const void *zip, size_t size, struct error *err)
{
    CLEANUP(locale_leave) locale_t previous = locale_enter_utf8();
    CLEANUP(archive_free_cleanup) struct archive *archive = archive_read_new();
    archive_read_support_format_zip_seekable(archive);
    if (archive_read_open_memory(archive, zip, size) != ARCHIVE_OK)
        return archive_failed(archive, err);
    struct archive_entry *entry;
    for (int status; (status = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF;)
        if (status != ARCHIVE_OK ? !archive_failed(archive, err)
                                 : !read_entry(package, archive, entry, err))
            return false;
    if (package->count == 0)
        return error_set(err, ERROR_BAD_REQUEST, "it has no files");
    qsort(package->files, package->count, sizeof(*package->files), compare_files);
    while (strip_folder(package))
        continue;
    return check_distinct(package, err);
}

const struct buffer *package_find(const struct package *package, const char *path)
{
    const struct package_file wanted = {(char *)path};
    const struct package_file *found =
        bsearch(&wanted, package->files, package->count, sizeof(wanted), compare_files);
    return found ? &found->content : NULL;
}

struct sha256_hex package_hash(const struct package *package)
{
    AUTO_BUFFER struct buffer lines = {0};
    for (size_t i = 0; i < package->count; i++) {
        const struct package_file *file = &package->files[i];
        buffer_printf(&lines, "%s  %s\n",
                      crypto_sha256(file->content.data, file->content.length).text, file->path);
    }
    return crypto_sha256(lines.data, lines.length);
}

/* Writing */

static la_ssize_t on_written(struct archive *archive, void *zip, const void *data, size_t size)
{
    buffer_append(zip, data, size);
    return (la_ssize_t)size;
}

static bool write_file(struct archive *archive, const struct package_file *file)
{
    const struct buffer *content = &file->content;
    CLEANUP(archive_entry_free_cleanup) struct archive_entry *entry = archive_entry_new();
    archive_entry_set_pathname(entry, file->path);
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, (la_int64_t)content->length);
    return archive_write_header(archive, entry) == ARCHIVE_OK &&
           (content->length == 0 || archive_write_data(archive, content->data, content->length) ==
                                        (la_ssize_t)content->length);
}

bool package_write(const struct package *package, struct buffer *zip, struct error *err)
{
    CLEANUP(locale_leave) locale_t previous = locale_enter_utf8();
    CLEANUP(archive_free_cleanup) struct archive *archive = archive_write_new();
    archive_write_set_format_zip(archive);
    archive_write_set_bytes_per_block(archive, 0);
    bool written = archive_write_open(archive, zip, NULL, on_written, NULL) == ARCHIVE_OK;
    for (size_t i = 0; written && i < package->count; i++)
        written = write_file(archive, &package->files[i]);
    return (written && archive_write_close(archive) == ARCHIVE_OK) ||
           error_set(err, ERROR_INTERNAL, "cannot make a zip file: %s",
                     archive_error_string(archive) ?: "no reason was given");
}
