// Package cluster makes a process one worker of many, which find each other in etcd and
// talk over gRPC. app.Main does this for its flag --etcd; use it to put a worker inside a
// service of your own.
package cluster
