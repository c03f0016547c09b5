# One non-recursive build. Each folder lists its own sources and unit tests in a module.am.

AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir) \
	-DPKGDATADIR='"$(pkgdatadir)"' -DSOURCE_DIR='"$(abs_top_srcdir)"' \
	-DBUILD_DIR='"$(abs_top_builddir)"' -DPKGLIBEXECDIR='"$(pkglibexecdir)"' \
	$(COMMON_CFLAGS) $(POLICY_CFLAGS) $(RECORDER_CFLAGS) $(SERVER_CFLAGS) $(GUEST_CFLAGS)
AM_CFLAGS = -std=gnu11 -Wall -Wextra -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes \
	-Wno-unused-parameter -Wno-missing-field-initializers -pthread \
	$(HARDENING_CFLAGS) $(MODE_CFLAGS)
ARFLAGS = cr
AM_LDFLAGS = $(HARDENING_LDFLAGS) -Wl,--as-needed

# Listed from the top layer down, as the linker wants them. Both programs use the shared ones.
SHARED_ARCHIVES = libimaging.a libprotocol.a libreplay_format.a libpolicy.a libcommon.a
HOST_ARCHIVES = libcli.a libdaemon.a libsupervisor.a libmachine.a libworker.a libreplay_store.a \
	libreplay_writer.a $(SHARED_ARCHIVES)
noinst_LIBRARIES = libguest.a $(HOST_ARCHIVES)
libguest_a_SOURCES =
libpolicy_a_SOURCES =
libcommon_a_SOURCES =
SYSTEM_LIBS = $(SERVER_LIBS) $(RECORDER_LIBS) $(POLICY_LIBS) $(COMMON_LIBS) -lm
ALL_GUEST_LIBS = libguest.a libcommon.a $(GUEST_LIBS) $(COMMON_LIBS) -lm

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS = $(TESTS)
EXTRA_PROGRAMS =
CLEANFILES =
TESTS =
LDADD = $(HOST_ARCHIVES) $(SYSTEM_LIBS) $(CMOCKA_LIBS)
LOG_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/build-aux/tap-driver.sh
LOG_COMPILER = $(top_srcdir)/tests/unit/run

include common/module.am
include policy/module.am
include recorder/module.am
include guest-desktop/module.am
include guest-desktop/capture/module.am
include guest-desktop/input/module.am
include server/module.am
include web/module.am
include bench/module.am
include clients/module.am
include deploy/module.am

# Otherwise an archive would keep the object of a source that has left its list.
$(noinst_LIBRARIES): Makefile

# A release holds every file that git tracks, so nothing needs listing in EXTRA_DIST (where a folder
# that shares its name with a target would run it). It keeps the list, to make another release from.
dist-hook:
	if test -e '$(srcdir)/.git'; then git -C '$(srcdir)' ls-files -z; \
	else cat '$(srcdir)/.dist-files'; fi >'$(distdir)/.dist-files'
	chmod -R u+w '$(distdir)'
	tar -C '$(srcdir)' -c --null -T - <'$(distdir)/.dist-files' | \
		tar -C '$(distdir)' -x --no-same-owner
