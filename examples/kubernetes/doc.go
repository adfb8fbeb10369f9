// Package kubernetes has no code but its tests. It holds what runs wordcount as a
// cluster: a Dockerfile, manifests and a systemd unit. See docs/kubernetes.md.
package kubernetes
