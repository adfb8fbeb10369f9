// Package kafkatest runs Kafka on loopback for tests: [Fake] is kfake, which starts at
// once, and [Real] is a KRaft broker. Either is a [Broker], so one test can run on both.
package kafkatest
