package redisconn

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	goredis "github.com/redis/go-redis/v9"

	"github.com/tine/tine/batch"
)

var (
	// Within a script, each release has its own words for NOPERM.
	refusals = []string{"NOPERM", "The user executing the script", "ACL failure"}
	denials  = []string{"NOAUTH", "WRONGPASS", "AUTH", "DENIED", "DB index", "SELECT"}
	outages  = []string{
		"LOADING", "BUSY", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK",
		"NOREPLICAS", "MISCONF", "UNBLOCKED", "max number of clients",
	}
)

// blocked reports whether the server lacks a command, or keeps it from this user.
func blocked(err error) bool {
	return goredis.HasErrorPrefix(err, "NOPERM") || goredis.HasErrorPrefix(err, "unknown command")
}

func isOutage(err error) bool {
	return slices.ContainsFunc(outages, func(prefix string) bool { return goredis.HasErrorPrefix(err, prefix) })
}

func (c *Client) explain(err error) error { return c.explainAt(c.String(), err) }

// explainAt gives a server's error a kind, and says what to do.
func (c *Client) explainAt(server string, err error) error {
	begins := func(prefix string) bool { return goredis.HasErrorPrefix(err, prefix) }
	var reply goredis.Error
	switch {
	case err == nil, batch.Permanent(err), errors.Is(err, batch.ErrTransient):
		return err
	case errors.Is(err, syscall.ECONNREFUSED) && !c.address.sentinel(): // With a Sentinel, the error says which server.
		return batch.Errorf(batch.ErrTransient, "%s refuses connections", server)
	case begins("OOM"):
		return batch.Errorf(batch.ErrTransient, "%s is out of memory: raise its maxmemory, or free some", server)
	case slices.ContainsFunc(refusals, begins):
		return batch.Errorf(batch.ErrInvalid, "%s: %w; give the user the ACL rules %s", server, err, c.needs.Rules)
	case begins("NOAUTH") && c.address.sentinel():
		return batch.Errorf(batch.ErrInvalid, "%s: %w; check the URL, in which the Sentinel's password goes before the @, "+
			"and the servers' in the parameter password", server, err)
	case errors.Is(err, context.DeadlineExceeded) && c.address.url.Scheme == "rediss":
		return batch.Errorf(batch.ErrTransient, "%s does not answer, or this port has no TLS: %w", server, err)
	case errors.As(err, new(x509.HostnameError)):
		return batch.Errorf(batch.ErrInvalid,
			"%s: %w; check the URL, and if the servers share a certificate for one name, add tls_server_name=NAME", server, err)
	case slices.ContainsFunc(denials, begins), errors.As(err, new(*tls.CertificateVerificationError)):
		return batch.Errorf(batch.ErrInvalid, "%s: %w; check the URL", server, err)
	case begins("unknown command") && strings.Contains(err.Error(), "args beginning"):
		return batch.Errorf(batch.ErrInvalid, "%s lacks a command that Tine needs: %.40w", server, err)
	case begins("This Redis command is not allowed from script"), begins("Unknown Redis command called from script"):
		return batch.Errorf(batch.ErrInvalid, "%s does not let scripts run a command that Tine needs: %w", server, err)
	case isOutage(err), !errors.As(err, &reply):
		return batch.Errorf(batch.ErrTransient, "%s: %w", server, err)
	}
	return fmt.Errorf("%s: %w", server, err)
}
