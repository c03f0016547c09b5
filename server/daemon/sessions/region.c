#include "server/daemon/sessions/region.h"

#include "common/file.h"
#include "common/limits.h"
#include "common/text.h"

#include <strings.h>

/* Its lines "Z NAME ..." are zones, and "L ZONE NAME" their other names. */
#define ZONE_LIST "/usr/share/zoneinfo/tzdata.zi"

/* What the image has both in Chromium and in the C library. The first country is the default. */
static const struct {
    const char *name, *countries;
} LANGUAGES[] = {
    {"af", "ZA"},
    {"am", "ET"},
    {"ar", "EG AE BH DZ IN IQ JO KW LB LY MA OM QA SA SD SS SY TN YE"},
    {"bg", "BG"},
    {"bn", "BD IN"},
    {"ca", "ES AD FR IT"},
    {"cs", "CZ"},
    {"da", "DK"},
    {"de", "DE AT BE CH IT LI LU"},
    {"el", "GR CY"},
    {"en", "US AG AU BW CA DK GB HK IE IL IN NG NZ PH SC SG ZA ZM ZW"},
    {"es", "ES AR BO CL CO CR CU DO EC GT HN MX NI PA PE PR PY SV US UY VE"},
    {"et", "EE"},
    {"fa", "IR"},
    {"fi", "FI"},
    {"fil", "PH"},
    {"fr", "FR BE CA CH LU"},
    {"gu", "IN"},
    {"he", "IL"},
    {"hi", "IN"},
    {"hr", "HR"},
    {"hu", "HU"},
    {"id", "ID"},
    {"it", "IT CH"},
    {"ja", "JP"},
    {"kn", "IN"},
    {"ko", "KR"},
    {"lt", "LT"},
    {"lv", "LV"},
    {"ml", "IN"},
    {"mr", "IN"},
    {"ms", "MY"},
    {"nb", "NO"},
    {"nl", "NL AW BE"},
    {"pl", "PL"},
    {"pt", "BR PT"},
    {"ro", "RO"},
    {"ru", "RU UA"},
    {"sk", "SK"},
    {"sl", "SI"},
    {"sr", "RS ME"},
    {"sv", "SE FI"},
    {"sw", "TZ KE"},
    {"ta", "IN LK"},
    {"te", "IN"},
    {"th", "TH"},
    {"tr", "TR CY"},
    {"uk", "UA"},
    {"ur", "PK IN"},
    {"vi", "VN"},
    {"zh", "CN HK SG TW"},
};

static char *find_timezone(const char *given, struct error *err)
{
    AUTO_BUFFER struct buffer list = {0};
    if (!file_read(AT_FDCWD, ZONE_LIST, MIB, &list, err)) {
        error_set(err, ERROR_UNSUPPORTED, "timezone: the server's host needs the package tzdata");
        return NULL;
    }
    for (char *rest = (char *)buffer_text(&list), *line; (line = strsep(&rest, "\n"));) {
        const char *kind = strsep(&line, " "), *name = strsep(&line, " ");
        if (text_equal(kind, "L"))
            name = line;
        else if (!text_equal(kind, "Z"))
            continue;
        if (name && strcasecmp(name, given) == 0)
            return xstrdup(name);
    }
    error_set(err, ERROR_BAD_REQUEST,
              "timezone \"%.64s\" is unknown; give an IANA name, such as Europe/Berlin", given);
    return NULL;
}

static char *find_locale(const char *given, struct error *err)
{
    size_t length = strcspn(given, "-_");
    const char *country = given[length] ? given + length + 1 : NULL;
    for (size_t i = 0; i < ARRAY_SIZE(LANGUAGES); i++) {
        const char *name = LANGUAGES[i].name, *countries = LANGUAGES[i].countries;
        if (strlen(name) != length || strncasecmp(name, given, length) != 0)
            continue;
        for (size_t at = 0; at < strlen(countries); at += 3)
            if (!country || (strlen(country) == 2 && strncasecmp(country, countries + at, 2) == 0))
                return xasprintf("%s-%.2s", name, countries + at);
        error_set(err, ERROR_BAD_REQUEST, "locale \"%.64s\" is unknown; \"%s-\" takes one of %s",
                  given, name, countries);
        return NULL;
    }
    AUTO_BUFFER struct buffer names = {0};
    for (size_t i = 0; i < ARRAY_SIZE(LANGUAGES); i++)
        buffer_printf(&names, " %s", LANGUAGES[i].name);
    error_set(err, ERROR_BAD_REQUEST,
              "locale \"%.64s\" is unknown; give one such as de or de-CH, in a language of%s",
              given, buffer_text(&names));
    return NULL;
}

static bool normalize(char **given, char *(*find)(const char *, struct error *), struct error *err)
{
    AUTO_FREE char *old = *given;
    return !old || (*given = find(old, err));
}

bool region_check(struct session_record *record, struct error *err)
{
    return normalize(&record->timezone, find_timezone, err) &&
           normalize(&record->locale, find_locale, err);
}
