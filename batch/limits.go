package batch

// MaxKeySize is the most bytes that an encoded key may have.
const MaxKeySize = 16 << 10

// MaxValueSize is the most bytes that an encoded value may have.
const MaxValueSize = 64 << 20
