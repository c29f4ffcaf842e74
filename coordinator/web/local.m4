PKG_CHECK_MODULES([MICROHTTPD], [libmicrohttpd >= 0.9.74])

AC_ARG_VAR([CHART_JS], [the file chart.min.js of Chart.js 3 or 4, which is built into the dashboard])
: "${CHART_JS:=/usr/share/javascript/chart.js/chart.min.js}"
AS_IF([test -r "$CHART_JS"], [], [AC_MSG_ERROR([$CHART_JS is missing; install libjs-chart.js, or set CHART_JS])])
