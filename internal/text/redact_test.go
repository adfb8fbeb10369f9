package text_test

import (
	"testing"

	"github.com/tine/tine/internal/text"
)

func TestRedact(t *testing.T) {
	for _, c := range []struct{ name, message, want string }{
		{"a user and a password", "redis://me:hunter2@db:6379/0 is down", "redis://me:***@db:6379/0 is down"},
		{"no user", "redis://:hunter2@db", "redis://:***@db"},
		{"no colon", "kafka://hunter2@db/t", "kafka://***@db/t"},
		{"no colon, and a slash", "redis://hun/ter2@db", "redis://***@db"},
		{"a token for the web", "https://hunter2@host/a", "https://***@host/a"},
		{"not percent-encoded", "https://me:h@u/n?t#e&r:2@host:2379", "https://me:***@host:2379"},
		{"one slash", "redis:/:hunter2@db", "redis:/:***@db"},
		{"in quotes", `unexpected argument "redis://me:hunter2@db"`, `unexpected argument "redis://me:***@db"`},
		{"in a flag", "--state=rediss://me:hunter2@db", "--state=rediss://me:***@db"},
		{"two URLs", "redis://a:hunter2@x or redis://b:hunter2@y", "redis://a:***@x or redis://b:***@y"},
		{"a list", "https://a/tine,https://me:hunter2@b", "https://***@b"},
		{"a parameter", "redis://db?master_name=m&password=hun&ter2 is down", "redis://db?master_name=m&password=*** is down"},
		{"a parameter in quotes", `"db:1,Password=hunter2" is wrong`, `"db:1,Password=***" is wrong`},
		{"a parameter with an @", "redis://db?password=hun@ter2", "redis://db?password=***"},
		{"a login and a parameter", "redis://:hunter2@db?password=hun@ter2", "redis://:***@db?password=***"},
		{
			"an @ in the path, which may be the password's",
			"https://me:hunter2@host/a@b and host=db password=hunter2 are down",
			"https://me:***@b and host=db password=*** are down",
		},
		{"an @ in the path, and no login", "https://host/users/@ada", "https://host/users/@ada"},
		{"no login", "redis://db:6379/0 refused ada@example.com", "redis://db:6379/0 refused ada@example.com"},
		{"nothing", "", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := text.Redact(c.message)
			if got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			if again := text.Redact(got); again != got {
				t.Errorf("a second time it gives %q", again)
			}
		})
	}
}
