package kafkatest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tine/tine/internal/certtest"
	"github.com/tine/tine/internal/redistest"
	"github.com/tine/tine/internal/servertest"
)

const properties = `process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://{plain},SECURE://{secure},CONTROLLER://{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SECURE:SASL_SSL,CONTROLLER:PLAINTEXT
ssl.keystore.type=PEM
ssl.keystore.location={pem}
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
listener.name.secure.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_{user}="{password}";
listener.name.secure.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.secure.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
log.dirs={data}
auto.create.topics.enable=false
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
transaction.state.log.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
log.cleaner.dedupe.buffer.size=4194304
log.index.size.max.bytes=65536
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000
`

// Real starts a broker for the length of a test, with any more properties as NAME=VALUE.
// That takes some seconds, so let subtests share it. If .ci/interop/kafka has not installed
// one, the test is skipped, or fails if REQUIRE_SERVERS is set.
func Real(t testing.TB, more ...string) *Broker {
	t.Helper()
	java, err := findJava()
	if err != nil && os.Getenv("REQUIRE_SERVERS") == "" {
		t.Skipf("Kafka is not installed (%v); `make interop` installs it", err)
	}
	must(t, err)
	dir, addr := t.TempDir(), func() string { return "127.0.0.1:" + redistest.FreePort() }
	b := &Broker{Addr: addr(), Dir: filepath.Join(dir, "data"), Secure: Secure{Addr: addr(), PEM: certtest.Bundle(t)}}
	config := filepath.Join(dir, "server.properties")
	text := strings.NewReplacer("{plain}", b.Addr, "{secure}", b.Secure.Addr, "{controller}", addr(),
		"{user}", User, "{password}", Password,
		"{pem}", filepath.ToSlash(b.Secure.PEM), "{data}", filepath.ToSlash(b.Dir)).Replace(properties)
	must(t, os.WriteFile(config, []byte(text+strings.Join(more, "\n")), 0o600))
	format := java("kafka.tools.StorageTool", "format", "--cluster-id", "dGluZS1rYWZrYS10ZXN0cw", "--config", config)
	if out, err := format.CombinedOutput(); err != nil {
		t.Fatalf("formatting Kafka's directory: %v\n%s", err, out)
	}
	b.start = func() error { return b.launch(t, java("kafka.Kafka", config), filepath.Join(dir, "log")) }
	b.attach(t)
	must(t, b.start())
	b.prepare(t)
	return b
}

// findJava returns a way to run a class of the broker's.
func findJava() (func(args ...string) *exec.Cmd, error) {
	goMod, err := exec.Command("go", "env", "GOMOD").Output()
	if err != nil {
		return nil, err
	}
	integration := filepath.Dir(strings.TrimSpace(string(goMod)))
	home := filepath.Join(integration, "..", "bin", "kafka")
	if _, err := os.Stat(filepath.Join(home, "libs")); err != nil {
		return nil, err
	}
	java, err := exec.LookPath(filepath.Join(home, "tools", "bin", "java"))
	if err != nil {
		java, err = exec.LookPath("java")
	}
	return func(args ...string) *exec.Cmd {
		small := []string{"-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", filepath.Join(home, "libs", "*")}
		return exec.Command(java, append(small, args...)...)
	}, err
}

func (b *Broker) launch(t testing.TB, cmd *exec.Cmd, log string) error {
	process, err := servertest.Start(cmd, log, "Kafka Server started")
	b.kill = func() {
		process.Stop(os.Kill)
		process.LogDeath(t)
	}
	return err
}

// prepare adds the SCRAM logins, and has the broker make the topics of its two coordinators.
func (b *Broker) prepare(t testing.TB) {
	t.Helper()
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		Eventually(t, func(ctx context.Context) error {
			login := kadm.UpsertSCRAM{User: User, Password: Password, Mechanism: mechanism, Iterations: 4096}
			altered, err := b.Admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{login})
			return errors.Join(err, altered.Error())
		})
	}
	Eventually(t, func(ctx context.Context) error {
		_, _, txnErr := b.Client(t, kgo.TransactionalID("kafkatest")).ProducerID(ctx)
		return errors.Join(txnErr, b.Admin.FindGroupCoordinators(ctx, "kafkatest").Error())
	})
}
