unit_tests += \
	t/unit/clocks-test \
	t/unit/combine-test \
	t/unit/decode-json-test \
	t/unit/decode-rules-test \
	t/unit/decode-spellings-test \
	t/unit/decode-values-test \
	t/unit/dimensions-test \
	t/unit/doctor-test \
	t/unit/expression-test \
	t/unit/fetch-sizer-test \
	t/unit/kafka-partition-test \
	t/unit/names-test \
	t/unit/present-test \
	t/unit/reader-test \
	t/unit/ring-test \
	t/unit/scaling-test \
	t/unit/token-source-test \
	t/unit/watermark-test \
	t/unit/zone-test
