/* Every fuzz target, on its seeds and on seeded mutations of them. */
#include "common/buffer.h"
#include "tests/fuzz/targets.h"
#include "tests/unit/unit.h"

#define MUTATIONS 300
#define CHANGES_MAX 4

static void run_copy(const struct target *target, const void *bytes, size_t size)
{
    /* Of just that size, so that a read past its end is caught. */
    AUTO_FREE uint8_t *copy = xmalloc(MAX(size, 1));
    memcpy(copy, bytes, size);
    target->run(reader_of(copy, size));
}

static void mutate(struct buffer *input, uint64_t *state)
{
    size_t at = random_below(state, input->length), from = random_below(state, input->length);
    switch (random_below(state, 4)) {
    case 0:
        input->data[at] = (uint8_t)random_next(state);
        break;
    case 1:
        input->data[at] ^= 1U << random_below(state, 8);
        break;
    case 2:
        memmove(input->data + at, input->data + from,
                random_below(state, input->length - MAX(at, from)));
        break;
    default:
        input->length = at + 1;
    }
}

static void test_target(void **state)
{
    const struct target *target = *state;
    uint64_t random = 1;
    for (const struct seed *seed = target->seeds; seed->bytes; seed++) {
        run_copy(target, seed->bytes, seed->size);
        for (int i = 0; i < MUTATIONS; i++) {
            AUTO_BUFFER struct buffer input = {0};
            buffer_append(&input, seed->bytes, seed->size);
            for (size_t changes = 1 + random_below(&random, CHANGES_MAX); changes > 0; changes--)
                mutate(&input, &random);
            run_copy(target, input.data, input.length);
        }
    }
}

int main(void)
{
    struct CMUnitTest tests[64] = {0};
    size_t count = 0;
    for (; TARGETS[count]; count++)
        tests[count] = (struct CMUnitTest){TARGETS[count]->name, test_target,
                                           .initial_state = (void *)TARGETS[count]};
    return _cmocka_run_group_tests("fuzz", tests, count, NULL, NULL);
}
