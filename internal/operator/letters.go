package operator

import "github.com/tine/tine/batch"

// Letters counts the dead letters of a batch, and keeps the last few to be shown.
type Letters struct {
	Count int64
	Last  []batch.DeadLetter
}

const lettersShown = 20

// Add takes in some that came later.
func (l *Letters) Add(more Letters) {
	l.Count, l.Last = l.Count+more.Count, append(l.Last, more.Last[max(0, len(more.Last)-lettersShown):]...)
	l.Last = l.Last[max(0, len(l.Last)-lettersShown):]
}

// PassLetters is [Pass] for the step that all dead letters go through.
func PassLetters(inputs int) Spec {
	spec := Pass[batch.DeadLetter](inputs)
	spec.Open = func(s *Step) Operator { return passLetters{pass{s}} }
	return spec
}

type passLetters struct{ pass }

func (o passLetters) Push(input int, p Parcel) error {
	letters := p.(batch.Chunk[batch.DeadLetter]).Records
	o.step.Letters.Add(Letters{int64(len(letters)), letters})
	return o.pass.Push(input, p)
}
