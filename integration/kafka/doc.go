// Package kafka tests connect/kafka against brokers: the fake one of franz-go, and with the tag interop a real one.
package kafka
