#include "server/daemon/oidc/jwt.h"
#include "common/text.h"
#include "tests/fuzz/targets.h"

#define SIGNED "eyJhbGciOiJFUzI1NiJ9.eyJpc3MiOiJpIiwiYXVkIjpbImEiXSwic3ViIjoicyIsImV4cCI6MjAwMH0."
#define GENUINE                                                                            \
    SIGNED "ZOT4Iu5MHuXjhftt5OA0Y88-3A-2X7nuVxN76W4yXSsCG31C4xZilKcT1NVG9V9IOZbonHJFzwyj-" \
           "p1yxkFixw"

/* The genuine token is accepted, and nothing is that says anything else. */
static void run_jwt(struct reader input)
{
    AUTO_FREE char *text = text_of(input);
    json_auto_t *keys = json_pack("[{ss ss ss ss}]", "kty", "EC", "crv", "P-256", "x",
                                  "euK8eN_jBv1nbgeKD9ZYFRPR6yfKYJEd7GwXCOXyFzc", "y",
                                  "lK5utZPbnhwQlefhX4SDDHPItQV34oAJSrlXsH1sIZU");
    struct error err;
    json_auto_t *claims = jwt_verify(text, &(struct jwt_expected){keys, "i", "a", 1000}, &err);
    REQUIRE(claims ? text_after(text, SIGNED) != NULL : !text_equal(text, GENUINE));
}

const struct target jwt_target = {
    "jwt",
    run_jwt,
    SEEDS(SEED(GENUINE), SEED(SIGNED), SEED("eyJhbGciOiJub25lIn0.e30."),
          SEED("eyJhbGciOiJSUzI1NiIsImtpZCI6MX0.e30.AA")),
};
