package operator

import (
	"slices"

	"github.com/tine/tine/batch"
)

// Letters counts the dead letters of a batch, and keeps the last few to be shown.
type Letters struct {
	Count int64
	// Last is in source order, whichever task finished first.
	Last []Letter
}

// Letter is a dead letter, with the position of its record in the batch.
type Letter struct {
	batch.DeadLetter
	Origin batch.Origin
	Offset int64
}

func (l *Letter) place() place { return place{&l.Origin, l.Offset} }

const lettersShown = 20

// Add takes in those of another task.
func (l *Letters) Add(more Letters) {
	l.Count += more.Count
	for _, letter := range more.Last {
		l.keep(letter)
	}
}

func (l *Letters) keep(letter Letter) {
	l.Last = append(l.Last, letter)
	for i := len(l.Last) - 1; i > 0 && l.Last[i].place().compare(l.Last[i-1].place()) < 0; i-- {
		l.Last[i], l.Last[i-1] = l.Last[i-1], l.Last[i]
	}
	if len(l.Last) > lettersShown {
		l.Last = slices.Delete(l.Last, 0, 1)
	}
}

// PassLetters is [Pass] for the step that all dead letters go through.
func PassLetters(inputs int) Spec {
	spec := Pass(letterType, inputs)
	spec.Open = func(s *Step) Operator { return passLetters{pass{s}} }
	return spec
}

type passLetters struct{ pass }

func (o passLetters) Push(input int, p Parcel) error {
	c := p.(chunk)
	o.step.Letters.Count += int64(c.n)
	for i := range c.n {
		o.step.Letters.keep(Letter{*(*batch.DeadLetter)(c.At(i)), c.origin, c.offsets[i]})
	}
	return o.pass.Push(input, p)
}
