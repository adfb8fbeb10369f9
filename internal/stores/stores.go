// Package stores opens the store that a --state flag names.
package stores

import (
	"path/filepath"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9/logging"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/state"
	"github.com/tine/tine/state/bolt"
	"github.com/tine/tine/state/redis"
)

// Dir holds the state files that are named after their topologies.
const Dir = ".tine"

// Default returns the state file of a topology that is given none.
func Default(topology string) string { return filepath.Join(Dir, topology+".db") }

var urlScheme = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]+)://`)

// Scheme returns the scheme of a URL, or "" for a path.
func Scheme(location string) string {
	if match := urlScheme.FindStringSubmatch(location); match != nil {
		return match[1]
	}
	return ""
}

var likeAnAddress = regexp.MustCompile(`(?i)://|\brediss?(:|//)|:.*@|password=|:\d+(/\d*)?$`)

// Open opens a store. Unless it is only to be read, it is made if need be.
func Open(location string, readOnly bool) (state.Store, error) {
	switch scheme := strings.ToLower(Scheme(location)); {
	case scheme == "redis" || scheme == "rediss":
		logging.Disable() // The client would repeat each error that Tine reports.
		return erase(redis.Open(location))
	case scheme != "":
		// The rest of a URL may hold a password.
		return nil, batch.Errorf(batch.ErrInvalid, "there is no store for %s:// URLs: "+
			"give the path of a state file, or a redis:// URL", scheme)
	case likeAnAddress.MatchString(location) && !filepath.IsAbs(location) && !strings.HasPrefix(location, "."):
		return nil, batch.Errorf(batch.ErrInvalid, "the store looks like a mistyped URL: "+
			"write redis://HOST:PORT with no quotes or spaces, or begin a file's path with ./")
	case readOnly:
		return erase(bolt.OpenReadOnly(location))
	}
	return erase(bolt.Open(location))
}

func erase[S state.Store](store S, err error) (state.Store, error) {
	if err != nil {
		return nil, err
	}
	return store, nil
}
