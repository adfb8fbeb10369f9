package app

import (
	"cmp"
	"crypto/tls"
	"errors"
	"flag"
	"time"

	"github.com/tine/tine/drpc"
	"github.com/tine/tine/internal/certs"
	"github.com/tine/tine/internal/cluster/etcd"
	"github.com/tine/tine/internal/stores"
	"github.com/tine/tine/trident/cluster"
)

// membership is the flags that make the process a worker of a cluster.
type membership struct {
	cluster.Config
	ca, serverName string
	// own is the flags that the program has defined, which may change what it computes.
	own []*flag.Flag
}

func (m *membership) define(set *flag.FlagSet) {
	set.StringVar(&m.Etcd, "etcd", "", "`URLs` of etcd, with commas, to share the work with other copies of this program")
	set.StringVar(&m.Advertise, "advertise", "", "gRPC `address` that other workers dial (default: that of --grpc)")
	set.StringVar(&m.Build, "build", "",
		"`name` of this build; only workers of one build share batches (default: a hash of the executable and its own flags)")
	set.DurationVar(&m.Patience, "patience", cluster.DefaultPatience,
		"`time` for which a worker may be silent before the others go on without it")
	set.StringVar(&m.ca, "tls-ca", "",
		"PEM `file` of the authority of other workers' certificates (default: --tls-client-ca, or the system's)")
	set.StringVar(&m.serverName, "tls-name", "", "host `name` in other workers' certificates (default: the one that each advertises)")
}

// settle checks all that does not depend on the port.
func (m *membership) settle(state string, s *servers) (err error) {
	switch {
	case m.Etcd == "":
		return nil
	case stores.Scheme(state) == "":
		return errors.New("a cluster needs a store that every worker can reach, and a state file is for one process: " +
			"add --state redis://HOST:PORT, to which `tine state backup` and `restore` move a topology")
	case s.grpc == "":
		return errors.New("workers talk over gRPC, so --grpc cannot be off with --etcd")
	case m.Patience < time.Second:
		return errors.New("--patience must be at least 1s")
	}
	m.Access = s.access
	if s.access.TLS != nil {
		m.Credentials = drpc.Credentials{TLS: &tls.Config{Certificates: s.access.TLS.Certificates, ServerName: m.serverName}}
		if ca := cmp.Or(m.ca, s.clientCA); ca != "" {
			m.Credentials.TLS.RootCAs, err = certs.Pool(ca)
		}
	}
	_, malformed := etcd.New(m.Etcd, m.Patience, nil)
	return errors.Join(err, malformed)
}

func (m *membership) worker(bound string) (_ *cluster.Worker, err error) {
	m.Advertise = cmp.Or(m.Advertise, bound)
	if m.Build == "" {
		var settings []string
		for _, f := range m.own {
			settings = append(settings, f.Name, f.Value.String())
		}
		if m.Build, err = cluster.ExecutableBuild(settings...); err != nil {
			return nil, err
		}
	}
	return cluster.New(m.Config)
}
