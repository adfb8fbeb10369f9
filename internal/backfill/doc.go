// Package backfill fills a derived table that is added to a topology whose tables have rows already.
//
// It is a source like any other, so a fill is made of ordinary batches, and survives a crash as they do. Its records
// are the keys of the new table's inputs. The step that derives the table takes each as a sign that the row has changed,
// reads it, and stores what follows from it. That does no harm if it happens twice.
//
// Nobody may see a table that is half full. So until the fill has ended, no other source is read, reads of the
// table are refused, and its changes are not emitted. The source then goes through the table's own keys, so that
// whoever takes its changes gets each row once, as new.
package backfill
