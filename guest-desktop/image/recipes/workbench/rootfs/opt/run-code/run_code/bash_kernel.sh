#!/bin/bash
# The kernel for bash; kernel.py has its protocol. Only an interactive bash outlives an interrupt, so
# this file starts one that reads it again, and then reads the requests as its commands.
# shellcheck disable=SC2317 # the requests and the traps call these functions
if [[ $- != *i* ]]; then
    requests=$2 answers=$3
    __cell_folder=$1 exec -a bash /bin/bash --rcfile "$0" --noediting -i 252>&1 253>&2 \
        254>&"$answers" <&"$requests" {answers}>&- {requests}<&- >/dev/null 2>&1
fi

export -n __cell_folder
set +H +o history -E
unset HISTFILE MAILCHECK

__cell_begin() {
    local change
    while IFS= \builtin read -rd '' change; do
        if [[ $change == *=* ]]; then \builtin export "${change?}"; else \builtin unset -v "$change"; fi
    done <"$__cell_folder/environment"
}

__cell_end() {
    local status=${__cell_failure:-$__cell_status}
    \builtin set +e
    __cell_failure=
    ((status == 0)) ||
        \builtin printf '{"type":"error","name":"ExitStatus","value":"%d","traceback":""}\n' "$status"
    \builtin echo '{"type":"end_of_execution"}'
} >&254

# A failure under `set -e` ends the cell as an interrupt would, and not the kernel.
__cell_fail() {
    [[ $- == *e* && $BASHPID == "$$" ]] || \builtin return 0
    \builtin set +e
    [[ ${FUNCNAME[-1]} == source ]] || \builtin return 0
    __cell_failure=$1
    \builtin trap - INT
    \builtin kill -INT $$
    : # bash acts on the signal at its next command, which must not be the cell's.
}
trap '{ __cell_fail $?; } 2>/dev/null' ERR

__cell_status=0
__cell_end
