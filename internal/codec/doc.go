// Package codec turns keys and values into stored bytes and back, and describes their types with a [Schema].
//
// A [Key] or a [Value] works through a pointer, so its code is compiled once, and not again for each
// type of a program. [KeyCodec] and [Codec] are the same for callers that know the type.
package codec
