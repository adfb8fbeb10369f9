// Package clusterpb is generated from cluster.proto, which describes the calls between workers.
package clusterpb
