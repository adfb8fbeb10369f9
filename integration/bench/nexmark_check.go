package main

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// checksum is a count of rows and a sum of their hashes. Their order does not matter, and a retraction undoes its row.
type checksum struct {
	rows int64
	sum  uint64
}

func (d *checksum) change(values []string, retracted bool) {
	hash := sha256.Sum256([]byte(strings.Join(values, "\t")))
	term := binary.BigEndian.Uint64(hash[:])
	if retracted {
		d.rows--
		d.sum -= term
		return
	}
	d.rows++
	d.sum += term
}

// upserts is change for rows that replace the one with the same first columns.
func (d *checksum) upserts(keys int) func(values []string, retracted bool) {
	rows := map[string][]string{}
	return func(values []string, retracted bool) {
		key := strings.Join(values[:keys], "\t")
		if old := rows[key]; old != nil {
			d.change(old, true)
			delete(rows, key)
		}
		if !retracted {
			d.change(values, false)
			rows[key] = values
		}
	}
}

func (d checksum) String() string {
	return fmt.Sprintf("%d rows with the checksum %016x", d.rows, d.sum)
}

// addOutput takes in the rows that examples/nexmark has written to a directory.
func (d *checksum) addOutput(dir string, columns []string) error {
	files, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		if file.IsDir() { // It has the sink's mark.
			continue
		}
		if err := d.addFile(filepath.Join(dir, file.Name()), columns); err != nil {
			return err
		}
	}
	return nil
}

func (d *checksum) addFile(path string, columns []string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	decoder := json.NewDecoder(f)
	decoder.UseNumber()
	for decoder.More() {
		var record map[string]any
		if err := decoder.Decode(&record); err != nil {
			return err
		}
		if err := d.addRecord(record, columns); err != nil {
			return err
		}
	}
	return nil
}

// addRecord takes a final row, or a table's change. There a value is a row or a list of rows, which get the key as a field.
func (d *checksum) addRecord(record map[string]any, columns []string) error {
	key, isChange := record["key"]
	if !isChange {
		return d.addRow(record, columns, false)
	}
	change, _ := record["value"].(map[string]any)
	for _, side := range []string{"old", "new"} {
		if change["has_"+side] != true {
			continue
		}
		rows, isList := change[side].([]any)
		if !isList {
			rows = []any{change[side]}
		}
		for _, value := range rows {
			row, isRow := value.(map[string]any)
			if !isRow {
				return fmt.Errorf("the change %v has no %s row", record, side)
			}
			row["key"] = key
			if err := d.addRow(row, columns, side == "old"); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *checksum) addRow(row map[string]any, columns []string, retracted bool) error {
	values := make([]string, len(columns))
	for i, column := range columns {
		value := lookUp(row, column)
		if value == nil {
			return fmt.Errorf("the row %v has no column %s", row, column)
		}
		values[i] = fmt.Sprint(value)
	}
	d.change(values, retracted)
	return nil
}

// lookUp finds a column such as "bid_price" or "directories_0" in nested JSON. It returns nil if there is none.
func lookUp(value any, column string) any {
	switch value := value.(type) {
	case map[string]any:
		if field, ok := value[column]; ok {
			return field
		}
		outer, inner, _ := strings.Cut(column, "_")
		return lookUp(value[outer], inner)
	case []any:
		if i, err := strconv.Atoi(column); err == nil && i >= 0 && i < len(value) {
			return value[i]
		}
	}
	return nil
}
