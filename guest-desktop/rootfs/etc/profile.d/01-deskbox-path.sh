# shellcheck shell=sh
# Debian's /etc/profile has just set PATH anew. A login shell that the API started keeps its own.
if [ -n "${DESKBOX_PATH-}" ]; then
    PATH=$DESKBOX_PATH
    unset DESKBOX_PATH
fi
