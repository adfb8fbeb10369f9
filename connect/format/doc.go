// Package format turns a source of text into a source of structs. [JSON] reads JSON Lines and [CSV] reads rows, from
// files or from messages. [LoadCSV] and [LoadCSVMap] read a whole file, for a static table.
//
// All tasks decode in parallel. A record that does not parse is a bad record: it becomes a dead letter with its text,
// file and line, or else stops the topology. Blank lines, headers and empty rows are skipped. A format stores nothing
// of its own, so files are followed, rotated and sought as in package file.
//
// # JSON
//
// The decoder is goccy/go-json, with the tags of encoding/json. Keys match in any case, but a field AdID needs a tag
// to take ad_id. Unknown keys are ignored, so leave out the fields that you do not use, which saves time. Convert a
// file that is one array, or is indented, with jq -c '.[]' or jq -c '.' first.
//
// Unlike encoding/json, a number that was never sent does not count as zero. [JSON] lists the rules. In detail:
//
//   - An error names its field, as in: the field "items.1.cents" is missing.
//   - A missing or null string, bool, slice or map is empty. Use a pointer to tell that from "" or false.
//   - A missing or null struct is treated as if each of its fields were missing, unless it is a pointer or is tagged
//     omitempty or omitzero.
//   - A null among numbers or times, as in [1,null], is a bad record unless the elements are pointers.
//   - Named number types, time.Duration and json.Number are numbers.
//   - 3.0 does not fit an integer field, and a time.Time takes only RFC 3339.
//   - If an object has two keys for one field, in the same case or not, the last that is not null counts. Where "t"
//     and "T" mean different things, give each a field.
//
// These checks cost a few comparisons. A record that leaves them in doubt is read a second time, which makes it about
// three times as slow. That happens for a zero in a slice of structs, and for any Go array, embedded pointer,
// recursive type, or map of structs with numbers.
//
// # CSV headers
//
// Each file has its own header: the first row that names all columns that are not optional. Its separator is a comma,
// a semicolon, a tab or a bar, or what a line such as sep=: gives. It must be within the first 100 lines and 256 KiB.
// Columns may come in any order, and others are ignored. The fields of an embedded struct count as the outer
// struct's.
//
//   - A title or comments above the header are skipped, unless they also read as a row. They are then bad records.
//   - The header again further down, as when files were joined, is skipped. With only one column it could be a value,
//     so it is a bad record. So is a row that reads both as data and as a header with other columns.
//   - A header in another order further down, a needed column that occurs twice, and a missing header or column are
//     each a [batch.ErrInvalid]. A followed file of up to 100 lines may yet get its header, so that gives a warning
//     after 5 s.
//   - A rotated log needs a header in each new file. If its writer adds none, use [Columns].
//
// # CSV rows
//
// Quotes are as in RFC 4180, and a line break within them becomes LF. A row's line is the one at which it begins. A
// batch never ends within a row, and a half-written row waits for its end. Spaces around a cell are dropped, unless
// they are quoted. A row of only empty cells is skipped. In a row of one line, a quote inside an unquoted cell, as in
// 5" nail, is text.
//
// These are bad records:
//
//   - More cells than the header has, or too few to reach its last name.
//   - Bytes that are not UTF-8, as from Windows-1252, in a cell that a field takes.
//   - A quote that is not closed, or text after a closing one. Only that line is bad, and the next begins a row.
//   - A row whose first text is Total, Totals, Subtotal, Grand total or Sum, in any case, if a field is a number. See
//     [NoTotals]. Under another label, a row of totals looks like data.
//
// A row may have 10,000 lines, and as many bytes as a line may. So a stray quote holds up a followed file until
// another quote comes, a limit is reached, or the file is rotated. A warning names its line after 5 s. A quote that
// is still open at a limit is a [batch.ErrInvalid], since the lines below could be rows or the rest of its cell. Two
// stray quotes that happen to form a valid cell make one row of the lines between them.
//
// A seek counts lines, so seek to the first line of a row. In a file's first 256 KiB, any other line stops the
// topology. Further down it cannot be noticed, and the rest of the cell is read as rows.
//
// # CSV cells
//
// A bool is true, t, yes, y or 1, or else false, f, no, n or 0, in any case. A time.Duration is as in 1h30m. For
// money or other date forms, use a type with UnmarshalText.
//
// A number is read if there is only one way to read it: 1.5, 1,5, 0,125, 1,234.5, 1.234,5, 1 234, 1'234 or 1,234,567.
//
//   - 1,234 is a bad record that asks for [Decimal], and so is 1.234 between semicolons or tabs. Between other
//     separators the point is the decimal mark, and an integer field takes "1,234" as 1234.
//   - An integer field takes 12.0, but not 12.5, 1.000 or 1.23457E+11.
//   - An empty cell, NaN, n/a, $5, 5%, (5) and a number out of the field's range are bad records.
//
// A time is a date with the year first, perhaps with a time of day: 2026-01-31T14:30:00.25Z, 2026/1/31 14:30 or
// 2026-01-31 2:30 PM. A date alone is the start of its day. 01/02/2026 is a bad record, since the order of day and
// month is not guessed.
//
//   - An offset may follow: Z, UTC, GMT, +01, +0100, +01:00, GMT+1 or +0100 CET. Without one, the time is in the
//     [Zone].
//   - An abbreviation such as EST is read only if that zone used it at that time, since many have several meanings.
//   - Import time/tzdata if a worker's machine may lack the time zones.
package format
