package debezium

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strings"
)

// unavailable is what Debezium sends for a large value that an update did not change, and PostgreSQL did not log.
const unavailable = "__debezium_unavailable_value"

var unavailableBytes = base64.StdEncoding.EncodeToString([]byte(unavailable))

func hasUnavailable(text string) bool {
	return strings.Contains(text, `"`+unavailable+`"`) || strings.Contains(text, unavailableBytes)
}

// checkAvailable refuses a row in which the placeholder would replace a real value. A column that V lacks does no harm.
func checkAvailable[V any](text Row, row *V) error {
	if !hasUnavailable(string(text)) {
		return nil
	}
	if taken, err := json.Marshal(row); err == nil && !hasUnavailable(string(taken)) {
		return nil
	}
	return errors.New("the row after has " + unavailable + " in place of a value: give the table REPLICA IDENTITY FULL")
}
