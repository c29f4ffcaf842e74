# One non-recursive build.  Each directory lists its own files in local.mk.

warnings = -Wall -Wextra -Wshadow -Wformat=2 -Wmissing-prototypes -Wvla

AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) $(CORE_CFLAGS) $(MSGPACK_CFLAGS)
# Vectorised copies of small structs wait for the stores that made them, which costs a tenth of a backfill.
AM_CFLAGS = -std=gnu23 -pthread -fno-tree-slp-vectorize $(warnings) $(WERROR)
AM_LDFLAGS = -Wl,--as-needed
AM_DEFAULT_SOURCE_EXT = .c
ARFLAGS = cr

noinst_LIBRARIES = libtillring.a
libtillring_a_SOURCES =
LDADD = libtillring.a $(CORE_LIBS) $(MSGPACK_LIBS) $(CMOCKA_LIBS)

bin_PROGRAMS = tillring
tillring_SOURCES = main.c

check_PROGRAMS =
unit_tests =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

include common/base/local.mk
include common/input/local.mk
include common/ipc/local.mk
include common/kafka/local.mk
include common/recount/local.mk
include common/registry/local.mk
include common/schema/local.mk
include common/serde/local.mk
include common/settings/local.mk
include common/state/local.mk
include coordinator/backup/local.mk
include coordinator/cli/commands/local.mk
include coordinator/cli/generator/local.mk
include coordinator/cli/reference/local.mk
include coordinator/daemon/local.mk
include coordinator/daemon/admin/local.mk
include coordinator/daemon/catalog/local.mk
include coordinator/daemon/catalog/core/local.mk
include coordinator/daemon/catalog/file/local.mk
include coordinator/daemon/catalog/kafka/local.mk
include coordinator/daemon/catalog/pipe/local.mk
include coordinator/daemon/cluster/local.mk
include coordinator/daemon/dimension/local.mk
include coordinator/daemon/engine/local.mk
include coordinator/daemon/recount/local.mk
include coordinator/daemon/validation/local.mk
include coordinator/daemon/watch/local.mk
include coordinator/diagnostics/local.mk
include coordinator/file_index/local.mk
include coordinator/google/local.mk
include coordinator/host/local.mk
include coordinator/query/local.mk
include coordinator/registry/local.mk
include coordinator/sink/local.mk
include coordinator/web/local.mk
include coordinator/web/api/local.mk
include coordinator/web/http/local.mk
include worker/local.mk
include worker/aggregate/local.mk
include worker/correction/local.mk
include worker/decode/local.mk
include worker/decode/avro/local.mk
include worker/decode/csv/local.mk
include worker/decode/fields/local.mk
include worker/decode/json/local.mk
include worker/decode/layout/local.mk
include worker/decode/message/local.mk
include worker/decode/msgpack/local.mk
include worker/decode/protobuf/local.mk
include worker/decode/validation/local.mk
include worker/exchange/local.mk
include worker/recount/local.mk
include worker/runtime/local.mk
include worker/source/local.mk
include worker/storage/local.mk
include worker/tables/local.mk
include contrib/local.mk
include etc/local.mk
include t/unit/local.mk
include t/fuzz/local.mk
include t/disk/local.mk
include t/local.mk
