AC_PREREQ([2.71])
AC_INIT([deskbox], [0.1.0])
AC_CONFIG_SRCDIR([common/link.c])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB

PKG_CHECK_MODULES([COMMON], [libuv jansson libcrypto])
PKG_CHECK_MODULES([POLICY], [libpsl libidn2])
PKG_CHECK_MODULES([RECORDER], [libzstd sqlite3 icu-i18n icu-uc])
PKG_CHECK_MODULES([SERVER], [libwebsockets libvncserver libpng libisal libjpeg libmagic
                             libseccomp libssl libcurl libsystemd expat jose libarchive zlib
                             libnghttp2])
AC_CHECK_LIB([nghttp2], [nghttp2_option_set_max_continuations], [:],
             [AC_MSG_ERROR([libnghttp2 lacks its fix for CONTINUATION floods; update it])])
AC_CHECK_LIB([http_parser], [http_parser_execute], [SERVER_LIBS="$SERVER_LIBS -lhttp_parser"],
             [AC_MSG_ERROR([libhttp-parser is missing; scripts/setup installs it])])
# The image builds its own guest agent. The host builds it too, for the warnings and unit tests.
PKG_CHECK_MODULES([GUEST], [x11 xtst xdamage xfixes xrandr xext xkbcommon atspi-2
                            gobject-2.0 xcb xcb-damage xcb-shm xcb-xfixes xcb-xtest])
GUEST_LIBS="-lxdo $GUEST_LIBS"
PKG_CHECK_MODULES([CMOCKA], [cmocka], [],
                  [AC_MSG_WARN([cmocka is missing, so "make check" will not build])])

dnl HARDEN(FLAGS, OTHERWISE) adds FLAGS if they compile without a warning.
AC_DEFUN([HARDEN],
         [AC_MSG_CHECKING([whether $CC takes $1])
          plain_CFLAGS=$CFLAGS CFLAGS="$CFLAGS -O2 -Werror $1"
          AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <string.h>]])], [taken=yes], [taken=no])
          CFLAGS=$plain_CFLAGS
          AC_MSG_RESULT([$taken])
          AS_IF([test $taken = yes], [HARDENING_CFLAGS="$HARDENING_CFLAGS $1"], [$2])])

HARDENING_CFLAGS="-fPIE -fstack-protector-strong -fstack-clash-protection -Werror=format-security"
HARDEN([-fcf-protection])
HARDEN([-ftrivial-auto-var-init=zero])
AC_SUBST([HARDENING_CFLAGS])
AC_SUBST([HARDENING_LDFLAGS], ["-pie -Wl,-z,relro,-z,now,-z,noexecstack"])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [MODE_CFLAGS="-Werror"])

AC_ARG_ENABLE([sanitizers], [AS_HELP_STRING([--enable-sanitizers], [build with ASan and UBSan])])
AS_IF([test "$enable_sanitizers" = yes],
      [MODE_CFLAGS="$MODE_CFLAGS -fsanitize=address,undefined -fno-sanitize-recover=all"
       MODE_CFLAGS="$MODE_CFLAGS -fno-omit-frame-pointer"],
      [# The C library's checked functions would hide their accesses from ASan.
       HARDEN([-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=3],
              [HARDEN([-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2])])])
AC_SUBST([MODE_CFLAGS])

AC_CONFIG_FILES([Makefile])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_OUTPUT
