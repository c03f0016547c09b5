/* An extension's zip file and manifest, and the addresses in a command to one. */
#include "common/json.h"
#include "common/text.h"
#include "server/daemon/extensions/manifest.h"
#include "server/worker/cdp/address.h"
#include "tests/fuzz/targets.h"

/* The input is a zip file, or else the manifest that one is made of. What is accepted stays inside
 * its folder, has no permission that could not be held, and keeps its hash when it is packed again.
 */
static void run_package(struct reader input)
{
    AUTO_BUFFER struct buffer zip = {0}, again = {0};
    AUTO_PACKAGE struct package made = {0}, package = {0}, copy = {0};
    struct error err;
    buffer_append(&zip, input.data, input.remaining);
    if (!text_after(buffer_text(&zip), "PK"))
        REQUIRE(package_add(&made, "manifest.json", &zip, &err) &&
                package_write(&made, &zip, &err));
    if (!package_read(&package, zip.data, zip.length, &err))
        return;
    for (size_t i = 0; i < package.count; i++)
        REQUIRE(package.files[i].path[0] != '/' && !text_after(package.files[i].path, "../") &&
                !strstr(package.files[i].path, "/../"));
    json_auto_t *described = manifest_check(&package, &err);
    REQUIRE(!json_array_has_string(json_object_get(described, "permissions"), "proxy"));
    if (!described)
        return;
    REQUIRE(package_write(&package, &again, &err) &&
            package_read(&copy, again.data, again.length, &err));
    REQUIRE(text_equal(package_hash(&package).text, package_hash(&copy).text));
}

const struct target extension_target = {
    "extension",
    run_package,
    SEEDS(
        SEED("{\"manifest_version\":3,\"name\":\"a\\\"//\",/*b*/\"version\":\"1.2\",//c\n"
             "\"permissions\":[\"tabs\"],\"content_scripts\":[{\"matches\":[\"*://*/*\"]}]}"),
        SEED("{\"manifest_version\":3,\"name\":\"__MSG_a__\",\"version\":\"1\","
             "\"optional_permissions\":[\"proxy\"]}"),
        SEED("PK\003\004\024\000\000\000\000\000\000\000!\000\357Z\376\363/\000\000\000/\000"
             "\000\000\017\000\000\000a/manifest.json{\042m"
             "anifest_version\042:3,\042name"
             "\042:\042a\042,\042version\042:\0421\042}PK\003\004"
             "\024\000\000\000\000\000\000\000!"
             "\000\000\000\000\000\000\000\000\000\000\000\000\000\010\000"
             "\000\000a/b/c.jsPK\001\002\024\003\024\000\000\000\000\000\000\000"
             "!\000\357Z\376\363/\000\000\000/\000\000\000\017\000\000\000\000\000\000\000\000\000"
             "\000\000\200\001\000\000\000\000a/manifest.jsonP"
             "K\001\002\024\003\024\000\000\000\000\000\000\000!"
             "\000\000\000\000\000\000\000\000\000\000"
             "\000\000\000\010\000\000\000\000\000\000\000\000\000\000\000\200\001\134\000\000\000a"
             "/b"
             "/c.jsPK\005\006\000\000\000\000\002\000\002\000s\000\000\000\202\000\000"
             "\000\000\000")),
};

/* Nothing is left to replace afterwards, and JSON stays JSON. */
static void run_address(struct reader input)
{
    AUTO_BUFFER struct buffer once = {0}, twice = {0};
    struct cdp_span text = {(const char *)input.data, input.remaining};
    if (!cdp_address_replace(text, "ws://guest/", &once)) {
        REQUIRE(once.length == 0);
        return;
    }
    REQUIRE(
        !cdp_address_replace((struct cdp_span){(const char *)once.data, once.length}, "", &twice));
    struct error err;
    json_auto_t *before = json_parse(text.text, text.length, &err);
    json_auto_t *after = json_parse(once.data, once.length, &err);
    REQUIRE(!before || after || strstr(err.message, "duplicate") || strstr(err.message, "twice"));
}

const struct target cdp_address_target = {
    "cdp_address",
    run_address,
    SEEDS(
        SEED("{\"expression\":\"f(\\\"{\\\\\\\"url\\\\\\\":\\\\\\\"ws://a:1/v1/connect?token=dbx_a"
             "\\\\\\\"}\\\")\"}"),
        SEED("[\"wss://a/b/v1/sessions/c/cdp\",\"ws://127.0.0.1:9/devtools/browser/k ws://a/\"]")),
};
