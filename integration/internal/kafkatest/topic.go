package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Topic is a topic of a [Broker]. Its methods end the test if they fail.
type Topic struct {
	Name string
	// URL has no parameters.
	URL string

	t      testing.TB
	broker *Broker
	client *kgo.Client
}

// NewTopic makes a topic with a name of its own, and any settings as NAME=VALUE.
func (b *Broker) NewTopic(t testing.TB, partitions int, settings ...string) *Topic {
	t.Helper()
	topic := b.Topic(t, fmt.Sprintf("topic-%d", b.topics.Add(1)))
	topic.Create(partitions, settings...)
	return topic
}

// Topic names a topic, which need not exist.
func (b *Broker) Topic(t testing.TB, name string) *Topic {
	return &Topic{Name: name, URL: "kafka://" + b.Addr + "/" + name, t: t, broker: b, client: b.Client(t)}
}

// Create makes the topic, and returns once it can be read.
func (p *Topic) Create(partitions int, settings ...string) {
	p.t.Helper()
	config := map[string]*string{}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		config[name] = &value
	}
	_, err := p.broker.Admin.CreateTopic(p.t.Context(), int32(partitions), 1, config, p.Name)
	must(p.t, err)
	p.await(partitions)
}

// Grow adds partitions, up to a number.
func (p *Topic) Grow(partitions int) {
	p.t.Helper()
	grown, err := p.broker.Admin.UpdatePartitions(p.t.Context(), partitions, p.Name)
	must(p.t, errors.Join(err, grown.Error()))
	p.await(partitions)
}

// Delete deletes the topic.
func (p *Topic) Delete() {
	p.t.Helper()
	_, err := p.broker.Admin.DeleteTopic(p.t.Context(), p.Name)
	must(p.t, err)
	p.await(0)
}

// await waits for the broker to have so many partitions, and takes a client that remembers no others.
func (p *Topic) await(partitions int) {
	p.t.Helper()
	Eventually(p.t, func(ctx context.Context) error {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics = []kmsg.MetadataRequestTopic{{Topic: &p.Name}}
		response, err := request.RequestWith(ctx, p.client)
		if err == nil && len(response.Topics[0].Partitions) != partitions {
			err = fmt.Errorf("%s does not have %d partitions", p.Name, partitions)
		}
		return err
	})
	p.client = p.broker.Client(p.t)
	if partitions > 0 {
		p.ends()
	}
}

func (p *Topic) ends() (ends kadm.ListedOffsets) {
	p.t.Helper()
	Eventually(p.t, func(ctx context.Context) (err error) {
		ends, err = kadm.NewClient(p.client).ListEndOffsets(ctx, p.Name)
		return errors.Join(err, ends.Error())
	})
	return ends
}

// Add appends values to a partition.
func (p *Topic) Add(partition int, values ...string) {
	p.t.Helper()
	p.Produce(p.records(partition, values)...)
}

func (p *Topic) records(partition int, values []string) []*kgo.Record {
	records := make([]*kgo.Record, len(values))
	for i, value := range values {
		records[i] = &kgo.Record{Topic: p.Name, Partition: int32(partition), Value: []byte(value)}
	}
	return records
}

// Produce appends records to the partitions that they name.
func (p *Topic) Produce(records ...*kgo.Record) {
	p.t.Helper()
	for _, r := range records {
		r.Topic = p.Name
	}
	must(p.t, p.client.ProduceSync(p.t.Context(), records...).FirstErr())
}

// Begin appends values to a partition in a transaction. The function that it returns
// commits or aborts that, and waits for its marker.
func (p *Topic) Begin(partition int, values ...string) (end func(commit bool)) {
	p.t.Helper()
	client := p.broker.Client(p.t, kgo.TransactionalID(fmt.Sprintf("kafkatest-%d", p.broker.topics.Add(1))),
		kgo.TransactionTimeout(patience))
	must(p.t, client.BeginTransaction())
	must(p.t, client.ProduceSync(p.t.Context(), p.records(partition, values)...).FirstErr())
	return func(commit bool) {
		p.t.Helper()
		end := func() int64 { return p.ends()[p.Name][int32(partition)].Offset }
		before := end()
		must(p.t, client.EndTransaction(p.t.Context(), kgo.TransactionEndTry(commit)))
		Eventually(p.t, func(context.Context) error {
			if end() == before {
				return errors.New("the transaction has no marker")
			}
			return nil
		})
	}
}

// Expire deletes a partition's records before an offset, as retention would.
func (p *Topic) Expire(partition int, before int64) {
	p.t.Helper()
	var offsets kadm.Offsets
	offsets.AddOffset(p.Name, int32(partition), before, -1)
	deleted, err := kadm.NewClient(p.client).DeleteRecords(p.t.Context(), offsets)
	must(p.t, errors.Join(err, deleted.Error()))
}

// Records returns what an ordinary consumer finds committed, partition by partition.
// It waits for the transactions that are open now to end.
func (p *Topic) Records() (all []*kgo.Record) {
	p.t.Helper()
	ends := p.ends()[p.Name]
	client := p.broker.Client(p.t, kgo.ConsumeTopics(p.Name), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), kgo.FetchMaxWait(50*time.Millisecond))
	defer client.Close()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	found, next := map[int32][]*kgo.Record{}, map[int32]int64{}
	for partition := range int32(len(ends)) {
		for next[partition] < ends[partition].Offset {
			fetches := client.PollFetches(ctx)
			must(p.t, fetches.Err())
			for r := range fetches.RecordsAll() {
				next[r.Partition] = r.Offset + 1
				if !r.Attrs.IsControl() {
					found[r.Partition] = append(found[r.Partition], r)
				}
			}
		}
		all = append(all, found[partition]...)
	}
	return all
}

// Values returns the values of [Topic.Records].
func (p *Topic) Values() (values []string) {
	p.t.Helper()
	for _, r := range p.Records() {
		values = append(values, string(r.Value))
	}
	return values
}
