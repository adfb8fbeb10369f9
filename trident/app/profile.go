package app

import (
	"cmp"
	"fmt"
	"net/http"
	"runtime/pprof"
	"strconv"
	"strings"
	"time"
)

const profiles = "/debug/pprof/"

// serveProfile stands for package net/http/pprof, whose mere import would publish the
// profiles on http.DefaultServeMux, where a program may be serving anyone.
func serveProfile(w http.ResponseWriter, r *http.Request) {
	name := strings.TrimPrefix(r.URL.Path, profiles)
	if profile := pprof.Lookup(name); profile != nil {
		debug, _ := strconv.Atoi(r.FormValue("debug")) // Zero is the binary form.
		_ = profile.WriteTo(w, debug)                  // The client may be gone.
		return
	}
	seconds, err := strconv.Atoi(cmp.Or(r.FormValue("seconds"), "30"))
	if name != "profile" || err != nil || seconds < 1 || seconds > 600 {
		advice := fmt.Sprintf("under %s ask for heap, allocs, goroutine?debug=2, or the CPU's profile?seconds=N, up to 600", profiles)
		http.Error(w, advice, http.StatusNotFound)
		return
	}
	if err := pprof.StartCPUProfile(w); err != nil {
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	defer pprof.StopCPUProfile()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-r.Context().Done():
	}
}
