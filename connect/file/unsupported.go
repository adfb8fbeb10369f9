package file

import "strings"

const (
	convert = ": convert it to UTF-8"
	unpack  = ": unpack it, or leave it out of the pattern"
)

var unsupportedFormats = map[string]string{
	"\xff\xfe\x00\x00": "UTF-32" + convert,
	"\x00\x00\xfe\xff": "UTF-32" + convert,
	"PK\x03\x04":       "a zip archive" + unpack,
	"\x28\xb5\x2f\xfd": "packed with zstd" + unpack,
	"\xfd7zXZ\x00":     "packed with xz" + unpack,
	"BZh91AY&SY":       "packed with bzip2" + unpack,
	gzipMagic:          "packed with gzip twice" + unpack,
}

// unsupportedFormat recognizes, by a file's first bytes, a format that would be read as garbage. It returns the
// format's name and what to do about it, or "" for any other file.
func unsupportedFormat(opening string) string {
	for mark, what := range unsupportedFormats {
		if strings.HasPrefix(opening, mark) {
			return what
		}
	}
	// Latin letters in UTF-16 have a NUL in every other byte.
	const sample = 8
	if len(opening) < sample {
		return ""
	}
	for i := 1; i < sample; i++ {
		if (opening[i] == 0) == (opening[i-1] == 0) {
			return ""
		}
	}
	return "UTF-16 with no byte-order mark" + convert
}
