libtillring_a_SOURCES += \
	worker/exchange/exchange.c worker/exchange/exchange.h
