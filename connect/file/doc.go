// Package file reads the lines of local files as a source. [Lines] follows files as they grow, appear and are
// rotated. To get structs in place of lines, wrap it with package format.
//
// The source knows a file by its content, and not by its name. So a file that is renamed, moved or compressed is not
// counted again. For a log that is rotated, use a glob that also matches the rotated names, such as
// '/var/log/app.log*'. Any number of rotations may then happen while the program is stopped. The first run also reads
// the archives that match.
//
// # Patterns
//
// A pattern is a path, or a glob with *, ?, [a-c], {txt,gz}, or ** for any depth of directories. If a file has
// exactly the pattern's name, such as data[1].txt, it means that file.
//
//   - A wildcard does not match a hidden name. Write the dot to get one: .*.log.
//   - Links are followed. A file counts once, however many links or patterns lead to it. Two files with equal content
//     both count.
//   - A pattern that matches nothing is an error in a drain. Otherwise the source warns, and waits for a file.
//   - A directory is an error. So is a pipe or a device, which cannot be read again after a crash.
//   - Patterns may change between runs. A file that no longer matches keeps its position.
//
// # Lines and encodings
//
// A line ends at LF or CRLF. Empty lines are records too. The format is told from a file's content:
//
//   - A UTF-8 byte-order mark is dropped, and UTF-16 that has a mark is decoded. Other bytes, such as Latin-1, pass
//     through.
//   - UTF-16 with no mark is an error if its first four characters are Latin-1.
//   - A gzip file, in one or more parts, is verified whole and then read like any other.
//   - UTF-32 with a mark, zip, zstd, xz, and bzip2 at its default level are errors that name the format.
//   - NULs at the start of a line are dropped, since a writer leaves them after copytruncate.
//   - A file with CRs between its lines and no LF is an error in a drain or at the line limit, and otherwise a
//     warning.
//
// # Following
//
// Files are read oldest first, by time of modification. A large file is cut into blocks of about 256 KiB, which all
// tasks decode in parallel. The source polls 5 ms after it last found lines, and slows to every 200 ms when idle, or
// to 2 s if listing the files is slow.
//
// A last line with no line break is held back, because its writer may be in the middle of it. It is taken as it is in
// a drain, or at the end of a gzip file, once the file is a second old. In a file that was rotated or deleted, it is
// taken once the file has not changed for 5 s. If such a line grows later, the topology stops and names it. A drain
// leaves the line to the next run if its file is still growing after 5 s.
//
// # Rotation, moves and edits
//
// A file that appears or is rewritten is compared with the known files that have gone or changed:
//
//   - If it begins with all that was read of one, it is that file, and reading goes on where it left off.
//   - If it shares no more than a header with any, it is new, and is read from its start.
//   - If it shares counted lines in any other way, it has been edited. Counted lines cannot be taken back, so the
//     topology stops with [batch.ErrLostInput]. Put the file back as it was, or seek in it.
//
// That covers renaming, copytruncate, gzip, a move to another disk, and an editor that adds lines or fixes unread
// ones. A file that leaves the patterns is looked for in its directory and those directly below. So are newer files
// there that have its name with a number or a date, if it was rotated while the program was stopped. If a project is
// copied with its state, the files in the copy stand for those at the same relative paths.
//
// Content cannot settle every case. These rules decide the rest:
//
//   - A new file that begins with all that was read of one that left the patterns in the last 7 days is that file. So
//     files that you drop in and later delete must differ, by a time or an id.
//   - A copy whose original is still there waits until copying has stopped for 2 s, plus a second for each 20 MiB. If
//     the original is still there then, both count. So do lines that are appended to another file that matches.
//   - A header may have 8 lines. It may have 100, up to half of the counted file, if that file had another path or
//     was kept as a rotated one. Lines near the top that begin with # are always header. If fewer than 12 lines were
//     counted, the last 4 are not.
//   - Edits are found by hashing a sample of lines: the first, the last 4, and ever fewer in between. Lines that a
//     log repeats anyway are no sign of an edit. A file in which nearly every line has changed is new, with a
//     warning.
//   - A copy that lacks the last lines is still that file, since copytruncate leaves such copies. Under the file's
//     own path, the source waits a minute for the rest, or a second in a drain, and then takes it for an edit.
//
// # Lost input
//
// Input is lost when the source has seen lines that are not yet committed, their file is gone or overwritten, and no
// copy has them. While following, the source warns and gives the file a minute to come back. Then the topology stops
// with [batch.ErrLostInput], and names the file and the first lost line. Put the file back, or skip the lines.
//
// The source cannot report lines that it never saw, because they were written and deleted while it was stopped or
// behind. copytruncate itself drops what is written between its copy and its truncation, so prefer rotation by
// renaming.
//
// # Skipping input
//
// Stop the program, and run these where its files are:
//
//	tine source list
//	tine source seek --source lines --partition logs/b.txt --to 9
//	tine source seek --source lines --partition logs/a.txt --to end
//	tine source seek --source lines --lost
//
// The flag --to takes the line at which to go on, or "end". [Seek] says what each does for a file that is gone or
// edited. A line number for a path whose file is gone moves in the new file there, if there is one. The flag --lost
// gives up the unread lines of all files that are gone, as [GiveUpLost] does.
//
// A seek is a commit. It skips all uncounted lines before its target, and the rest of a last line that has no break.
// It never moves back over counted lines: for that, restore a backup or reset the state.
//
// # Errors
//
//   - [batch.ErrInvalid]: a wrong pattern, a directory, a pipe, or a format that is not read.
//   - [batch.ErrTooLarge]: a line over [Source.MaxLine]. In UTF-16, two bytes count as one. Raise the limit, edit the
//     line, or seek past it.
//   - [batch.ErrCorrupt]: a damaged gzip file, or a gzip or UTF-16 file that is cut off. While following, the source
//     waits for the rest of a cut-off file.
//   - [batch.ErrLostInput]: lost input, an edit, or a counted line that has grown.
//   - [batch.ErrMismatch]: another kind of source has used this source's name. Give it a new one.
//
// # Limits
//
//   - While a file of over 64 MiB grows in place, only the first and the last KiB of what was read are checked for
//     edits.
//   - A gzip file is unpacked twice, on one core, and after a restart again up to its position. Other files wait
//     meanwhile.
//   - A new file is compared with the 1,000 newest files, and with those that had its path.
//   - Up to 128 files are kept open. On Windows a file is open only while it has unread lines.
//
// # What is stored
//
// Each file's position commits with the batch that read it. It is CBOR, and holds the file's path, inode and times,
// the working directory, the bytes and lines read, their checksum, the hashes of the sample, and the first 256 bytes
// of the file's content. The position of a file that is gone is dropped after 7 days.
package file
