package operator

import (
	"fmt"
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

var (
	letterType     = TypeOf[batch.DeadLetter]()
	keptLetterType = TypeOf[batch.KeptLetter]()
)

// PassLetters is the step that all dead letters go through. They come out on [Main], and on [Kept] with their inputs.
func PassLetters(inputs int) Spec {
	spec := Pass(keptLetterType, inputs)
	spec.Open = func(s *Step) Operator { return passLetters{pass{s}} }
	return spec
}

type passLetters struct{ pass }

func (o passLetters) Push(_ int, p Parcel) error {
	c := p.(chunk)
	plain := make([]batch.DeadLetter, c.n)
	o.step.Letters.Count += int64(c.n)
	for i := range plain {
		plain[i] = (*batch.KeptLetter)(c.At(i)).DeadLetter
		o.step.Letters.keep(Letter{plain[i], c.origin, c.offsets[i]})
	}
	o.step.send(Main, chunk{Records: Records{letterType, Record(&plain[0]), c.n}, origin: c.origin, offsets: c.offsets})
	o.step.send(Kept, c)
	return nil
}

// LetterID returns that of a batch's letter. Ids sort in the order in which their letters were set aside.
func LetterID(txid batch.TxID, number int) string { return fmt.Sprintf("%012d-%07d", txid, number) }

// NumberLetters is the step that gives each of a batch's letters its id, in source order, and so must get them all.
// shape is as in [LetterInput].
func NumberLetters(shape string) Spec {
	return Spec{Routers: []Router{anywhere(keptLetterType)}, Open: func(s *Step) Operator {
		return &numberLetters{held: held{step: s}, shape: shape, out: newEmitter(s, Main, TypeOf[batch.Pair[string, batch.KeptLetter]]())}
	}}
}

type numberLetters struct {
	held
	shape string
	out   *emitter
}

// mostKeptBytes leaves room, within the limit of a value, for the rest of a letter.
const mostKeptBytes = batch.MaxValueSize - 1<<20

func (o *numberLetters) Finish() error {
	o.arrange()
	now := o.step.Now().UTC()
	for i, r := range o.records {
		l := *(*batch.KeptLetter)(r.pair)
		l.Time = now
		if l.Input != nil {
			l.Input = append(slices.Clip(l.Input), o.shape...)
		}
		if len(l.Input) > mostKeptBytes/2 {
			l.Input = nil
		}
		for _, text := range []*string{&l.Record, &l.RecordBase64, &l.Key, &l.KeyBase64} {
			*text = (*text)[:min(len(*text), mostKeptBytes/8)]
		}
		*(*batch.Pair[string, batch.KeptLetter])(o.out.addFrom(r.place)) = batch.Pair[string, batch.KeptLetter]{
			Key: LetterID(o.step.TxID, i+1), Value: l,
		}
	}
	o.reset()
	return o.out.finish()
}
