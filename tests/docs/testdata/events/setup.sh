# shellcheck shell=bash
curl "$HEADGATE_URL/v1/ingest/orders?on_invalid=skip" \
	-d '[{"id":"a","customer":"ada","total":1}, {"id":"b","customer":"bob","total":"free"}]'
