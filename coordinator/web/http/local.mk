libtillring_a_SOURCES += \
	coordinator/web/api/scope.h \
	coordinator/web/http/address.c coordinator/web/http/address.h \
	coordinator/web/api/token.c coordinator/web/api/token.h

tillring_web_SOURCES += \
	coordinator/web/http/assets.c coordinator/web/http/assets.h \
	coordinator/web/http/auth.c coordinator/web/http/auth.h \
	coordinator/web/http/query_parser.c coordinator/web/http/query_parser.h \
	coordinator/web/http/routes.c coordinator/web/http/routes.h \
	coordinator/web/http/server.c coordinator/web/http/server.h \
	coordinator/web/http/streams.c coordinator/web/http/streams.h \
	coordinator/web/http/subscriber.c coordinator/web/http/subscriber.h
