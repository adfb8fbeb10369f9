package kafka

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/tine/tine/batch"
	"github.com/tine/tine/internal/retry"
)

// setOptions takes a user's client options. It refuses those that would start a consumer beside Tine's
// own reading, or would seem to steer that and do nothing.
func (a *address) setOptions(options []kgo.Opt, writes bool) error {
	for _, option := range options {
		switch option.(type) {
		case nil:
			return wrongOptions(errors.New("one is nil"))
		case kgo.ConsumerOpt, kgo.GroupOpt:
			return wrongOptions(errors.New("those of a consumer or a group do not apply, since Tine fetches by itself: leave them out"))
		case kgo.ProducerOpt:
			if !writes {
				return wrongOptions(errors.New("those of a producer do not apply to a source: leave them out"))
			}
		}
	}
	a.options = options
	return nil
}

// connect makes a client. The last option wins, so the user's stand after Tine's defaults, and before what it relies on.
func (a *address) connect(required ...kgo.Opt) (client, error) {
	defaults := []kgo.Opt{kgo.ClientID("tine"), kgo.ProducerLinger(5 * time.Millisecond)}
	if a.login != nil {
		defaults = append(defaults, kgo.SASL(a.login))
	}
	switch {
	case a.params.Has("tls_ca"), a.params.Has("tls_cert"):
		required = append(required, kgo.DialTLSConfig(a.tls))
	case a.tls != nil:
		defaults = append(defaults, kgo.DialTLSConfig(a.tls))
	}
	required = append(required,
		kgo.SeedBrokers(a.brokers...),
		kgo.WithContext(context.Background()),
		kgo.MaxVersions(kversion.Stable()), // Old requests know no isolation level, leader epoch or topic ID.
		kgo.DisableClientMetrics(),
		kgo.WithHooks(throttleHook{a}),
		kgo.DialTimeout(a.timeout/2),
		kgo.RequestTimeoutOverhead(a.timeout),
		kgo.RequestRetries(2+len(a.brokers)),
		kgo.RetryBackoffFn(retry.Backoff{First: 25 * time.Millisecond, Most: time.Second}.After),
		kgo.MetadataMinAge(100*time.Millisecond),
	)
	c, err := kgo.NewClient(slices.Concat(defaults, a.options, required)...)
	switch {
	case err != nil && len(a.options) == 0:
		return client{}, wrongURL(err)
	case err != nil:
		return client{}, wrongOptions(err)
	}
	if err := checkSwitches(c); err != nil {
		c.Close()
		return client{}, err
	}
	return client{c, a}, nil
}

// checkSwitches refuses the harmful options that no later one can undo. franz-go
// itself refuses those that do not go with a transaction, such as fewer acks.
func checkSwitches(c *kgo.Client) error {
	for _, option := range []struct{ name, harm string }{
		{"AllowAutoTopicCreation", "make a deleted topic again, with the wrong settings"},
		{"DefaultProduceTopicAlways", "send records and marks to the wrong topic"},
		{"ManualFlushing", "fail every large batch"},
	} {
		if on, _ := c.OptValue(option.name).(bool); on {
			return wrongOptions(errors.New("kgo." + option.name + " would " + option.harm + ": leave it out"))
		}
	}
	return nil
}

func wrongOptions(err error) error {
	return batch.Errorf(batch.ErrInvalid, "the Kafka client options are wrong: %w", err)
}
