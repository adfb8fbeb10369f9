package text

import "regexp"

var (
	// A password that was not percent-encoded may hold any of / ? # & and @. So a login runs to the
	// last @ of the word, and a parameter to its end. A mistyped URL may have only one slash.
	login     = regexp.MustCompile(`(\w*:/+(?:[^\s/:@]*:)?)\S*@`)
	parameter = regexp.MustCompile(`(?i)(password=)[^\s"]*`)

	// webPage is a URL that has its @ in the path, and no colon after which a password could begin.
	webPage = regexp.MustCompile(`(?i)^https?://[\w.-]+/[^:]*$`)
)

// Redact shows each password in a message, a URL or a command line's argument as ***. A login with
// no colon is hidden whole, since it may be a token. In doubt, it hides too much.
func Redact(message string) string {
	message = parameter.ReplaceAllString(message, "$1***") // First, or an @ in one would be taken for the end of a login.
	return login.ReplaceAllStringFunc(message, func(url string) string {
		if webPage.MatchString(url) {
			return url
		}
		return login.ReplaceAllString(url, "$1***@")
	})
}
