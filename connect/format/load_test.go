package format_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/format"
)

func TestLoadCSVReadsEveryFileOfAGlob(t *testing.T) {
	path := saved(t, "user_name,price\nAl,1\n")
	add(t, path+"2", zipped("Price;User Name\n2;Bo\n"))
	rows, err := format.LoadCSV[sale](path + "*")
	must(t, err)
	if !slices.Equal(rows, []sale{{"Al", 1}, {"Bo", 2}}) {
		t.Errorf("got %v", rows)
	}
}

func TestLoadCSVGivesNoPartOfATable(t *testing.T) {
	_, err := format.LoadCSV[sale](saved(t, "user_name,price\n\"A\nl\",1\n\nBo,x\n"))
	expectError(t, err, batch.ErrBadRecord, "in:5: column Price")
	_, err = format.LoadCSV[sale](saved(t, ""))
	expectError(t, err, batch.ErrInvalid, "is empty")
	_, err = format.LoadCSV[sale](saved(t, "") + "-not")
	expectError(t, err, batch.ErrInvalid, "no file matches")
}

func TestLoadCSVMapRefusesAKeyWithTwoValues(t *testing.T) {
	entry := func(s sale) (string, float64) { return s.UserName, s.Price }
	path := saved(t, "user_name,price\nAl,1\nBo,2\nAl,1\n")
	prices, err := format.LoadCSVMap(path, entry)
	must(t, err)
	if !maps.Equal(prices, map[string]float64{"Al": 1, "Bo": 2}) {
		t.Errorf("got %v", prices)
	}
	add(t, path, "Bo,3\n")
	_, err = format.LoadCSVMap(path, entry)
	expectError(t, err, batch.ErrBadRecord, `in:5: the key "Bo"`, "in:3")
}
