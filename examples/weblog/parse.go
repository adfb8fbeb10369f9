package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tine/tine/trident"
)

type hit struct {
	Visitor string
	At      time.Time
	// Path has no query string. It is "-" if the client sent no proper request.
	Path   string
	Status int
}

func (h hit) visitor() string { return h.Visitor }
func (h hit) time() time.Time { return h.At }
func (h hit) path() string    { return h.Path }
func (h hit) status() int     { return h.Status }

const (
	timeLayout = "02/Jan/2006:15:04:05 -0700"
	// maxKey keeps a line from counting in some tables, and being too large for others.
	maxKey = 8 << 10

	quoted   = `(?:[^"\\]|\\.)*`
	common   = `(\S+) \S+ [^[]+ \[([^]]+)\] "(` + quoted + `)" (\d{3}) (?:\d+|-)`
	combined = ` "` + quoted + `" "` + quoted + `"(?: .*)?` // Many servers add fields of their own.
)

var logLine = regexp.MustCompile(`^` + common + `(?:` + combined + `)?$`)

// parse emits a line's hit. It skips blank lines.
func parse(_ context.Context, line string, emit func(hit)) error {
	line = strings.TrimSpace(line)
	if line == "" {
		return nil
	}
	fields := logLine.FindStringSubmatch(line)
	if fields == nil {
		return trident.BadRecord(errors.New("the line is cut off, or not in the common or combined log format"))
	}
	visitor := fields[1]
	stamp := fields[2]
	path := pathOf(fields[3])
	status, _ := strconv.Atoi(fields[4]) // It is three digits.
	at, err := time.Parse(timeLayout, stamp)
	switch {
	case err != nil || at.Unix() < 0:
		return trident.BadRecord(fmt.Errorf("%.40q is not a time such as 17/May/2015:10:05:03 +0000", stamp))
	case time.Until(at) > time.Hour: // It would stay the newest line, and so hide the recent ones.
		return trident.BadRecord(fmt.Errorf("%s is in the future: check the clocks", stamp))
	case max(len(visitor), len(path)) > maxKey:
		return trident.BadRecord(fmt.Errorf("the address or the path has over %d bytes", maxKey))
	}
	emit(hit{Visitor: visitor, At: at.UTC(), Path: path, Status: status})
	return nil
}

// pathOf takes a request such as "GET /search?q=tine HTTP/1.1".
func pathOf(request string) string {
	_, target, _ := strings.Cut(request, " ")
	target, _, _ = strings.Cut(target, " HTTP/")
	path, _, _ := strings.Cut(target, "?")
	if path == "" {
		return "-"
	}
	return path
}
