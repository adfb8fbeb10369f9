package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
)

// output is the flag of a command that prints either words or JSON.
type output struct {
	JSON bool `help:"Print JSON."`
}

// alwaysJSON lets a script give --json to every command.
type alwaysJSON struct {
	JSON bool `help:"Print JSON, as this command does anyway."`
}

// show prints a result as one line of JSON, or else some text.
func show[T any](o output, result T, text string) error {
	if o.JSON {
		out := json.NewEncoder(os.Stdout)
		out.SetEscapeHTML(false)
		return out.Encode(result)
	}
	_, err := fmt.Print(text)
	return err
}

func count(n int64, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return strconv.FormatInt(n, 10) + " " + many
}

func size(bytes int64) string {
	scaled, units := float64(bytes)/1024, "KMGT"
	for ; scaled >= 1024 && len(units) > 1; units = units[1:] {
		scaled /= 1024
	}
	return fmt.Sprintf("%.1f %ciB", scaled, units[0])
}
