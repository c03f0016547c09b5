#include "guest-desktop/agent/dns.h"

#include "common/text.h"

#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <ctype.h>

#define NAME_LENGTH_MAX 253
#define TTL_S 300
#define REVERSE_ZONE ".in-addr.arpa"
#define DIGITS "0123456789"

enum {
    FLAG_RESPONSE = 0x8000,
    FLAG_OPCODE = 0x7800,
    FLAG_AUTHORITATIVE = 0x0400,
    FLAG_RECURSION_DESIRED = 0x0100,
    FLAG_RECURSION_AVAILABLE = 0x0080,
    POINTER_TO_QUESTION = 0xc000 | NS_HFIXEDSZ,
};

struct query {
    uint16_t id, flags;
    struct reader question;         /* as it was sent, since some clients check the letters' case */
    char name[NAME_LENGTH_MAX + 1]; /* in lower case; empty unless it could be a host's */
    uint16_t type, class;
    bool edns;
    uint8_t edns_version;
};

struct answer {
    ns_rcode code;
    ns_type type;
    struct buffer data; /* of the one record, or empty for none */
};

/* A compression pointer is an error, since a question has nothing before it to point to. */
static bool read_name(struct reader *message, char *name)
{
    size_t length = 0;
    bool usable = true;
    for (size_t size; (size = reader_u8(message)) > 0;) {
        const uint8_t *label = reader_bytes(message, size);
        if (length > 0)
            name[length++] = '.';
        if (!label || size > NS_MAXLABEL || length + size > NAME_LENGTH_MAX)
            return false;
        for (size_t i = 0; i < size; i++) {
            uint8_t c = label[i];
            usable = usable && isascii(c) && (isalnum(c) || c == '-' || c == '_');
            name[length++] = (char)tolower(c);
        }
    }
    name[usable ? length : 0] = '\0';
    return !message->failed;
}

static bool read_edns(struct reader *message, struct query *query)
{
    if (reader_u8(message) != 0 || reader_u16(message) != ns_t_opt)
        return false;
    reader_u16(message); /* the size of datagram that the client takes */
    query->edns_version = (uint8_t)(reader_u32(message) >> 16);
    reader_bytes(message, reader_u16(message)); /* options */
    query->edns = !message->failed;
    return query->edns;
}

/* Reads what follows the flags. */
static ns_rcode read_query(struct reader message, struct query *query)
{
    uint16_t questions = reader_u16(&message);
    uint32_t answers_and_authorities = reader_u32(&message);
    uint16_t additional = reader_u16(&message);
    if (query->flags & FLAG_OPCODE)
        return ns_r_notimpl;

    struct reader start = message;
    if (questions != 1 || !read_name(&message, query->name))
        return ns_r_formerr;
    query->type = reader_u16(&message);
    query->class = reader_u16(&message);
    if (message.failed)
        return ns_r_formerr;
    query->question = reader_of(start.data, start.remaining - message.remaining);

    if (answers_and_authorities || additional > 1 || (additional && !read_edns(&message, query)))
        return ns_r_formerr;
    if (query->edns_version > 0)
        return ns_r_badvers;
    return query->class == ns_c_in ? ns_r_noerror : ns_r_refused;
}

static const char *last_label(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static void write_name(struct buffer *out, const char *name)
{
    for (size_t size; (size = strcspn(name, ".")) > 0; name += size + (name[size] == '.')) {
        buffer_put_u8(out, (uint8_t)size);
        buffer_append(out, name, size);
    }
    buffer_put_u8(out, 0);
}

static void resolve_reverse(const struct dns_zone *zone, const struct query *query,
                            struct answer *answer)
{
    AUTO_FREE char *digits = xstrndup(query->name, strlen(query->name) - strlen(REVERSE_ZONE));
    struct in_addr reversed;
    const char *name =
        inet_pton(AF_INET, digits, &reversed) == 1
            ? stand_ins_name(zone->stand_ins, __builtin_bswap32(ntohl(reversed.s_addr)))
            : NULL;
    answer->type = ns_t_ptr;
    if (!name)
        answer->code = ns_r_nxdomain;
    else if (query->type == ns_t_ptr)
        write_name(&answer->data, name);
}

/* Whether a name exists outside cannot be known before the verdict, so every possible one does. */
static bool exists(const struct dns_zone *zone, const char *name)
{
    const char *top = last_label(name);
    return top[strspn(top, DIGITS)] && !text_equal(top, "invalid") && !text_equal(name, "arpa") &&
           !text_ends_with(name, ".ip6.arpa") && (zone->single_labels || top != name);
}

static void resolve(const struct dns_zone *zone, const struct query *query, struct answer *answer)
{
    bool wants_ipv4 = query->type == ns_t_a || query->type == ns_t_any;
    answer->type = wants_ipv4 ? ns_t_a : ns_t_aaaa;
    if (text_ends_with(query->name, REVERSE_ZONE)) {
        resolve_reverse(zone, query, answer);
    } else if (text_equal(last_label(query->name), "localhost")) { /* RFC 6761 */
        if (wants_ipv4)
            buffer_put_u32(&answer->data, INADDR_LOOPBACK);
        else if (query->type == ns_t_aaaa)
            buffer_append(&answer->data, &in6addr_loopback, sizeof(in6addr_loopback));
    } else if (!exists(zone, query->name)) {
        answer->code = ns_r_nxdomain;
    } else if (wants_ipv4) {
        uint32_t address = stand_ins_address(zone->stand_ins, query->name);
        if (address)
            buffer_put_u32(&answer->data, address);
        else
            answer->code = ns_r_servfail;
    }
}

static void write_answer(struct buffer *out, const struct query *query, const struct answer *answer)
{
    buffer_put_u16(out, query->id);
    buffer_put_u16(out, FLAG_RESPONSE | FLAG_AUTHORITATIVE | FLAG_RECURSION_AVAILABLE |
                            (query->flags & (FLAG_OPCODE | FLAG_RECURSION_DESIRED)) |
                            (answer->code & 0xf));
    buffer_put_u16(out, query->question.remaining > 0);
    buffer_put_u16(out, answer->data.length > 0);
    buffer_put_u16(out, 0);
    buffer_put_u16(out, query->edns);
    buffer_append(out, query->question.data, query->question.remaining);
    if (answer->data.length > 0) {
        buffer_put_u16(out, POINTER_TO_QUESTION);
        buffer_put_u16(out, answer->type);
        buffer_put_u16(out, ns_c_in);
        buffer_put_u32(out, TTL_S);
        buffer_put_u16(out, (uint16_t)answer->data.length);
        buffer_append(out, answer->data.data, answer->data.length);
    }
    if (query->edns) {
        buffer_put_u8(out, 0);
        buffer_put_u16(out, ns_t_opt);
        buffer_put_u16(out, DNS_QUERY_MAX);
        buffer_put_u32(out, (uint32_t)answer->code >> 4 << 24); /* the code's upper bits */
        buffer_put_u16(out, 0);
    }
}

bool dns_answer(const struct dns_zone *zone, struct reader message, struct buffer *out)
{
    if (message.remaining < NS_HFIXEDSZ)
        return false;
    struct query query = {0};
    query.id = reader_u16(&message);
    query.flags = reader_u16(&message);
    if (query.flags & FLAG_RESPONSE)
        return false;

    struct answer answer = {.code = read_query(message, &query)};
    if (answer.code == ns_r_noerror)
        resolve(zone, &query, &answer);
    write_answer(out, &query, &answer);
    buffer_free(&answer.data);
    return true;
}
