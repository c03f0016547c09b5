/* `deskbox complete WORD...`, which the shell's completion runs. It prints what the last word could
 * become, one on each line: from the command table, or for ids and names from the server. */
#pragma once

int complete_main(int argc, char **argv);
