/* The commands of the `deskbox` program. Each takes its own name as argv[0] and returns the exit
 * status. */
#pragma once

#define EXIT_USAGE 2

int cmd_serve(int argc, char **argv);
int cmd_image(int argc, char **argv);
int cmd_doctor(int argc, char **argv);
int cmd_session(int argc, char **argv);
int cmd_token(int argc, char **argv);
int cmd_policy(int argc, char **argv);
int cmd_secret(int argc, char **argv);
int cmd_approval(int argc, char **argv);
int cmd_replay(int argc, char **argv);
