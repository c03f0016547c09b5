/* The folders at the top of a guest's tree where root or the browser looks. `user` must not come to
 * own one, even if the image lacks it. */
#pragma once

#define GUEST_SYSTEM_FOLDERS                                                                  \
    "/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/lib32", "/lib64", "/libx32", "/proc", \
        "/root", "/run", "/sbin", "/sys", "/tmp", "/usr", "/var"
