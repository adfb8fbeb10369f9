//go:build interop

package kafka_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/connect/kafka"
	"github.com/tine/tine/integration/internal/kafkatest"
	"github.com/tine/tine/trident/tridenttest"
)

func TestInterop(t *testing.T) {
	b := kafkatest.Real(t, "log.cleaner.backoff.ms=500", "quota.window.num=3", "transactional.id.expiration.ms=20000",
		"transaction.remove.expired.transaction.cleanup.interval.ms=1000",
		"transaction.abort.timed.out.transaction.cleanup.interval.ms=250",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		"listener.name.secure.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule "+
			`required unsecuredLoginStringClaim_sub="broker";`)
	t.Run("Together", func(t *testing.T) {
		for _, stories := range []map[string]story{realStories, sourceStories, topicStories, lossStories, sinkStories} {
			for name, story := range stories {
				t.Run(name, func(t *testing.T) {
					t.Parallel()
					story(t, b)
				})
			}
		}
	})
	// A restart takes long, so this story shares those of the next two.
	compacted := newRebuiltReplica(t, b)
	for name, story := range outageStories {
		t.Run(name, func(t *testing.T) { story(t, b) })
	}
	compacted.readInANewEpoch()
	t.Run("NoticesATruncatedLog", func(t *testing.T) { noticesATruncatedLog(t, b) })
	t.Run("ReadsOnInARebuiltReplica", compacted.readOn)
}

var realStories = map[string]story{
	"LogsIn":                     logsInForReal,
	"LogsInWithOAuth":            logsInWithOAuthForReal,
	"RefusesTimesOutOfRange":     refusesTimesOutOfRange,
	"KeepsItsMarkThroughSilence": keepsItsMarkThroughSilence,
	"CopiesUnderQuotas":          copiesUnderQuotas,
	"OutlastsASlowLink":          outlastsASlowLink,
}

func logsInForReal(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1)
	logsIn(t, b.Secure, topic.Name)
	wrong := secureURL(b.Secure, "secret", topic.Name, url.Values{"tls_ca": {b.Secure.PEM}})
	wantError(t, reading(t, wrong).drain(), batch.ErrInvalid, "check the URL's user, password")
	wantError(t, writing(t, wrong, tridenttest.NewFeed("a")).drain(), batch.ErrInvalid, "check the URL's user, password")
}

// By default a broker takes tokens that are not signed.
func logsInWithOAuthForReal(t *testing.T, b *kafkatest.Broker) {
	part := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":"ada","exp":%d}`, time.Now().Add(time.Hour).Unix())
	token := part([]byte(`{"alg":"none"}`)) + "." + part(claims) + "."
	logsInWithToken(t, "kafkas://"+b.Secure.Addr+"/"+b.NewTopic(t, 1).Name+"?tls_ca="+url.QueryEscape(b.Secure.PEM), token)
}

func refusesTimesOutOfRange(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1, "message.timestamp.before.max.ms=3600000", "message.timestamp.after.max.ms=3600000")
	w := open(t, kafka.Sink(topic.URL, asIs), "out", 0)
	in := func(d time.Duration) kafka.Record { return kafka.Record{Value: []byte("a"), Time: time.Now().Add(d)} }
	refusals, _ := errors.AsType[batch.Refusals](write(t, w, 1, in(-2*time.Hour), in(0), in(2*time.Hour)))
	same(t, slices.Sorted(maps.Keys(refusals)), 0, 2)
	must(t, write(t, w, 1, in(-50*time.Minute), in(50*time.Minute)))
	same(t, topic.Values(), "a", "a")
}

// throttledURL makes a user with quotas in bytes a second, and returns a topic's URL for that user.
func throttledURL(t *testing.T, b *kafkatest.Broker, topic *kafkatest.Topic, produce, consume float64) string {
	user := "user-of-" + topic.Name
	login := kadm.UpsertSCRAM{User: user, Password: "secret", Mechanism: kadm.ScramSha512, Iterations: 4096}
	_, err := b.Admin.AlterClientQuotas(t.Context(), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: &user}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: produce}, {Key: "consumer_byte_rate", Value: consume}},
	}})
	must(t, err)
	_, err = b.Admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{login})
	must(t, err)
	address := "kafkas://" + user + ":secret@" + b.Secure.Addr + "/" + topic.Name + "?tls_ca=" + url.QueryEscape(b.Secure.PEM)
	kafkatest.Eventually(t, func(context.Context) error { // The broker hears of the login after the quotas.
		_, err := drain(t, address, batch.Resume{}, 1)
		return err
	})
	return address
}

// The batch takes several times as long as its first transaction may. A full round of fetches is
// more than the other quota ever allows at once.
func copiesUnderQuotas(t *testing.T, b *kafkatest.Broker) {
	topic, values := b.NewTopic(t, 4, "max.message.bytes=100000"), noise(4000)
	address := throttledURL(t, b, topic, 512<<10, 1<<20)

	out := hasty(t, address, values)
	must(t, out.drain())
	out.hasLogged("throttled by a Kafka quota", "writing it again")

	in := reading(t, address)
	must(t, in.drain())
	same(t, sorted(in.got.Records()), sorted(values)...)
	in.hasLogged("throttled by a Kafka quota")
}

// kfake keeps the first timeout that a transactional ID is given, so it cannot show this.
func outlastsASlowLink(t *testing.T, b *kafkatest.Broker) {
	topic, p, values := b.NewTopic(t, 1, "max.message.bytes=2000"), newProxy(t, b), noise(15)
	p.set(faults{request: func(key kmsg.Key) bool {
		if key == kmsg.Produce {
			time.Sleep(100 * time.Millisecond)
		}
		return false
	}})
	r := hasty(t, p.url(topic), values)
	must(t, r.drain())
	same(t, topic.Values(), values...)
	r.hasLogged("the brokers take the records slowly")
}

// The broker does in seconds what takes it a week: it compacts the marks and forgets the transactional ID.
func keepsItsMarkThroughSilence(t *testing.T, b *kafkatest.Broker) {
	topic, feed := b.NewTopic(t, 1), tridenttest.NewFeed[string]()
	r, marks := writing(t, topic.URL, feed).start(), b.Topic(t, topic.Name+".tine-marks")
	for _, value := range []string{"a", "b", "c"} {
		feed.Add(value)
		r.catchUp()
	}
	var hurry []kadm.AlterConfig
	for name, value := range map[string]string{
		"segment.ms": "1", "retention.ms": "1", "delete.retention.ms": "1", "min.cleanable.dirty.ratio": "0",
	} {
		hurry = append(hurry, kadm.AlterConfig{Name: name, Value: &value})
	}
	_, err := b.Admin.AlterTopicConfigs(t.Context(), hurry, marks.Name)
	must(t, err)
	kafkatest.Eventually(t, func(ctx context.Context) error {
		time.Sleep(time.Second)
		known, err := b.Admin.ListTransactions(ctx, nil, nil)
		if _, ok := known["tine:copy:out:"+topic.Name]; ok {
			return errors.New("the transactional ID has not expired")
		}
		return err
	})
	other := open(t, kafka.ValueSink(topic.URL), "other", 0)
	must(t, write(t, other, 1)) // It closes the segment.
	kafkatest.Eventually(t, func(context.Context) error {
		if n := len(marks.Records()); n != 2 {
			return fmt.Errorf("there are %d marks", n)
		}
		return nil
	})
	feed.Add("d")
	r.catchUp()
	same(t, topic.Values(), "a", "b", "c", "d")
}

// The broker loses the end of a log, as in a power cut, and other records take the offsets.
func noticesATruncatedLog(t *testing.T, b *kafkatest.Broker) {
	topic := b.NewTopic(t, 1)
	segment := filepath.Join(b.Dir, topic.Name+"-0", "00000000000000000000.log")
	topic.Add(0, "a", "b")
	kept, err := os.Stat(segment)
	must(t, err)
	topic.Add(0, "c", "d")
	r := reading(t, topic.URL)
	must(t, r.drain())

	b.Kill()
	must(t, os.Truncate(segment, kept.Size()))
	b.Restart(t)
	b.Topic(t, topic.Name).Add(0, "x", "y", "z")
	err = r.drain()
	wantError(t, err, batch.ErrLostInput, "truncated", "offsets 2 to 3")
	r.takeWayOut(err)
	must(t, r.drain())
	same(t, r.got.Records(), "a", "b", "c", "d", "x", "y", "z")
}

// rebuiltReplica is a compacted topic that is written in three leader epochs, and read up to the
// second. Compaction takes all of that one, and then the broker learns the epochs anew from the batches.
type rebuiltReplica struct {
	*rig
	b     *kafkatest.Broker
	topic *kafkatest.Topic
}

func newRebuiltReplica(t *testing.T, b *kafkatest.Broker) rebuiltReplica {
	topic := b.NewTopic(t, 1, "cleanup.policy=compact", "segment.ms=1", "min.cleanable.dirty.ratio=0")
	r := rebuiltReplica{reading(t, topic.URL), b, topic}
	r.put("kept", "a")
	return r
}

// put is not idempotent, or compaction would keep an empty batch for its producer.
func (r rebuiltReplica) put(key, value string) {
	record := &kgo.Record{Topic: r.topic.Name, Key: []byte(key), Value: []byte(value)}
	must(r.t, r.b.Client(r.t, kgo.DisableIdempotentWrite()).ProduceSync(r.t.Context(), record).FirstErr())
}

func (r rebuiltReplica) readInANewEpoch() {
	r.put("replaced", "b")
	must(r.t, r.drain())
}

func (r rebuiltReplica) readOn(t *testing.T) {
	r.t = t
	before := r.b.Topic(t, r.topic.Name).Records()
	lost := before[1].LeaderEpoch
	if lost == before[0].LeaderEpoch {
		t.Skip("it needs the restarts of the stories before it")
	}
	r.put("replaced", "c")
	r.put("closes the segment", "d")
	kafkatest.Eventually(t, func(context.Context) error {
		if values := r.b.Topic(t, r.topic.Name).Values(); len(values) != 3 {
			return fmt.Errorf("the topic has %q", values)
		}
		return nil
	})
	r.b.Kill()
	must(t, os.Remove(filepath.Join(r.b.Dir, r.topic.Name+"-0", "leader-epoch-checkpoint")))
	must(t, os.Remove(filepath.Join(r.b.Dir, "recovery-point-offset-checkpoint")))
	r.b.Restart(t)
	must(t, r.drain())
	same(t, r.got.Records(), "a", "b", "c", "d")

	// This reader has counted offset 0 in that epoch, and the log has an older record there.
	position := fmt.Appendf(nil, `{"kafka":1,"offset":1,"epoch":%d}`, lost)
	_, err := drain(t, r.topic.URL, batch.Resume{Positions: map[string][]byte{r.topic.Name + "/0": position}}, 10)
	wantError(t, err, batch.ErrLostInput, "truncated", "offset 0")
}
