package kafka

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tine/tine/batch"
)

// client is a connection to a cluster. It retries only briefly: a failure leads to
// the topology's one way to recover, which also reports it.
type client struct {
	*kgo.Client
	*address
}

// within makes a call under the time limit. It does not wait for one that is over
// it, since franz-go does not look at the context while it opens a connection.
func within[R any](ctx context.Context, limit time.Duration, call func(context.Context) (R, error)) (none R, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, silence(limit))
	defer cancel()
	var result R
	done := make(chan error, 1)
	go func() {
		var err error
		result, err = call(ctx)
		done <- err
	}()
	select {
	case err := <-done:
		if err == nil || ctx.Err() == nil {
			return result, err
		}
	case <-ctx.Done():
	}
	return none, context.Cause(ctx)
}

type silence time.Duration

func (s silence) Error() string { return "no answer in " + time.Duration(s).String() }

// ask sends a request to one broker. It may first have to wait for the end of a throttle.
func ask[R kmsg.Response](ctx context.Context, c client, broker int32, request kmsg.Request) (R, error) {
	return within(ctx, c.timeout+c.throttle.left().Round(time.Second), func(ctx context.Context) (R, error) {
		response, err := c.Broker(int(broker)).RetriableRequest(ctx, request)
		if err != nil {
			err = fmt.Errorf("broker %d: %w", broker, err)
		}
		typed, _ := response.(R)
		return typed, err
	})
}

// metadata lists topics afresh, or all of them for nil. It never makes one.
func (c client) metadata(ctx context.Context, topics []string) ([]kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	for _, name := range topics {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response, err := within(ctx, c.timeout, func(ctx context.Context) (*kmsg.MetadataResponse, error) {
		return request.RequestWith(ctx, c)
	})
	if err != nil {
		return nil, err
	}
	return response.Topics, nil
}

// describeAll returns what the broker says of each of some topics, in their order. Each has its own ErrorCode.
func (c client) describeAll(ctx context.Context, topics []string) (ordered []kmsg.MetadataResponseTopic, _ error) {
	if len(topics) == 0 {
		return nil, nil
	}
	all, err := c.metadata(ctx, topics)
	if err != nil {
		return nil, err
	}
	byName := map[string]kmsg.MetadataResponseTopic{}
	for _, t := range all {
		if t.Topic != nil {
			byName[*t.Topic] = t
		}
	}
	for _, name := range topics {
		t, ok := byName[name]
		if !ok {
			return nil, fmt.Errorf("the broker says nothing of topic %s", name)
		}
		ordered = append(ordered, t)
	}
	return ordered, nil
}

func (c client) describe(ctx context.Context, topic string) (kmsg.MetadataResponseTopic, error) {
	all, err := c.describeAll(ctx, []string{topic})
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	return all[0], kerr.ErrorForCode(all[0].ErrorCode)
}

// notFound is the error for a topic of the URL that the broker does not know. If it has been
// in use, the broker may only be starting.
func notFound(topic string, used bool) error {
	if used {
		return fmt.Errorf("topic %s was there before, and is not found now", topic)
	}
	return batch.Errorf(batch.ErrInvalid, "there is no such topic as %s: check its name, or create it", topic)
}

// topicID is an ID as Kafka's tools print it. Brokers before 2.8 have none.
func topicID(id [16]byte) string {
	if id == ([16]byte{}) {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

func otherTopic(a, b string) bool { return a != b && a != "" && b != "" }

var (
	refusedLogin = []error{kerr.SaslAuthenticationFailed, kerr.UnsupportedSaslMechanism, kerr.IllegalSaslState}
	denied       = []error{kerr.TopicAuthorizationFailed, kerr.TransactionalIDAuthorizationFailed, kerr.ClusterAuthorizationFailed}
	unfit        = []error{
		kerr.InvalidTopicException, kerr.UnsupportedVersion, kerr.UnsupportedForMessageFormat,
		kerr.InvalidTransactionTimeout, kerr.PolicyViolation,
	}
	// A retry may fix these, if it finds that the topic's settings have changed.
	doubtful = []error{kerr.MessageTooLarge, kerr.RecordListTooLarge, kerr.InvalidRecord, kerr.InvalidTimestamp, errUnreadable}
)

// explain names the topic in an error, and gives it a kind. What is not known to last is an outage.
func (a *address) explain(err error) error {
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%s: %w", a.public, err)
	among := func(all []error) bool {
		return slices.ContainsFunc(all, func(one error) bool { return errors.Is(err, one) })
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	switch {
	case batch.Permanent(err), among(doubtful):
		return err
	case among(refusedLogin):
		return batch.Errorf(batch.ErrInvalid, "%w; check the URL's user, password and sasl, or the login in the client options", err)
	case among(denied):
		return batch.Errorf(batch.ErrInvalid, "%w; the documentation of package connect/kafka lists the permissions that it needs", err)
	case among(unfit):
		return batch.Mark(batch.ErrInvalid, err)
	case untrusted:
		return batch.Errorf(batch.ErrInvalid, "%w; check the URL's host and tls_ca", err)
	case network != nil && network.Op == "remote error": // How crypto/tls reports an alert.
		return fmt.Errorf("%w; check the URL's tls_cert and tls_key", err)
	}
	return batch.Mark(batch.ErrTransient, err)
}

// pause reports whether it waited the whole time.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
